"""Which written files are results, and what is kept of each once the copy is gone."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from codemods.source.languages import is_code
from devfix.verify import builds

TEXT_SUFFIXES = (".csv", ".json", ".jsonl", ".log", ".md", ".out", ".tsv", ".txt", ".yaml", ".yml")
_MAX_TEXT_BYTES = 8 << 20
_MAX_DECODED_BYTES = 1 << 30  # for all the files of a run
_MAX_DECODED_FILES = 500

Stamp = tuple[int, int]  # a size and a time


class Summary(NamedTuple):
    """Of an array."""

    name: str  # within its file
    form: str  # its dtype and shape
    measures: tuple[float, ...]
    is_exact: bool  # whole numbers, for which rounding is no excuse


@dataclass(frozen=True)
class Contents:
    digest: str
    text: str | None = None  # None if it could not be read, so that only the digest is known
    arrays: tuple[Summary, ...] = ()


def stamps_under(*folders: Path) -> dict[Path, Stamp]:
    """Of the files that could be results. Links are not followed."""
    found = {}
    for path in chain.from_iterable(map(_files, folders)):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            found[path] = status.st_size, status.st_mtime_ns
    return found


def _files(top: Path) -> Iterator[Path]:
    """Hidden files are the state of tools, and copies of the code change with any edit."""
    unwanted = ("__pycache__", *builds.TOOL_FOLDERS, *builds.TOOL_FILES)
    for folder, inner, names in os.walk(top):
        inner[:] = (name for name in inner if name[0] != "." and name not in unwanted)
        for name in names:
            if name[0] != "." and name not in unwanted and not ("." in name and is_code(name)):
                yield Path(folder, name)


class Reader:
    """Runs mostly write the same bytes, which are decoded once."""

    def __init__(self, restored: Callable[[str], str]) -> None:
        self._restored = restored
        self._decoded: dict[tuple[str, str], Contents] = {}

    def read(self, copies: Mapping[Path, Path]) -> dict[Path, Contents]:
        """`copies` says where each file lies, by the path that it would have had."""
        found, room = {}, _MAX_DECODED_BYTES
        for number, (path, copy) in enumerate(sorted(copies.items())):
            if not os.access(copy, os.R_OK):
                copy.chmod(0o600)
            with copy.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[path], size = Contents(digest), copy.stat().st_size
            if number < _MAX_DECODED_FILES and size <= room:
                room -= size
                key = digest, copy.suffix
                if key not in self._decoded:
                    self._decoded[key] = self._decode(copy, digest)
                found[path] = self._decoded[key]
        return found

    def _decode(self, copy: Path, digest: str) -> Contents:
        if copy.suffix.lower() not in TEXT_SUFFIXES:
            from devfix.verify.results import arrays  # numpy is slow to import

            text, summaries = arrays.read(copy) or (None, ())
            return Contents(digest, text and self._restored(text), summaries)
        if copy.stat().st_size > _MAX_TEXT_BYTES:
            return Contents(digest)
        return Contents(digest, self._restored(copy.read_text("utf-8", "replace")))
