"""Reads a git repository through git itself. Nothing here changes its index, refs or files."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codemods.source.languages import is_code
from devfix.workspace import WorkspaceError

__all__ = ["Entry", "Git", "GitError", "is_source", "open_repository"]

_TIMEOUT = 900
_FILES_PER_CALL = 200


class GitError(WorkspaceError):
    """git failed. The message holds what it said."""


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


@dataclass(frozen=True)
class Git:
    top: Path
    settings: Sequence[str] = ()  # each as `key=value`
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def attempt(
        self, *arguments: str, stdin: bytes = b"", **variables: str
    ) -> subprocess.CompletedProcess[bytes]:
        settings = [part for setting in self.settings for part in ("-c", setting)]
        try:
            return subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.top,
                env={**self.environment, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", **variables},
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH") from None
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} did not end in {_TIMEOUT} seconds") from None

    def output(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        done = self.attempt(*arguments, stdin=stdin, **variables)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitError(f"git {arguments[0]}: {said.removeprefix('fatal: ')}")
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"", **variables: str) -> str:
        return os.fsdecode(self.output(*arguments, stdin=stdin, **variables)).removesuffix("\n")

    def answer(self, *arguments: str) -> str | None:
        """For a question that git answers with no by failing."""
        done = self.attempt(*arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, name: str) -> str | None:
        return self.answer("rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")

    def tree(self, commit: str) -> dict[str, Entry]:
        """By path from the top."""
        entries = {}
        for row in self.text("ls-tree", "-rz", "--full-tree", commit).split("\0")[:-1]:
            details, _, path = row.partition("\t")
            mode, _, blob = details.split()
            entries[path] = Entry(mode, blob)
        return entries

    def contents(self, files: Mapping[str, Entry]) -> dict[str, bytes]:
        names = "".join(f"{entry.blob}\n" for entry in files.values())
        data = self.output("cat-file", "--batch", stdin=names.encode())
        found, position = {}, 0
        for path in files:
            start = data.index(b"\n", position) + 1
            size = data[position:start].split()[-1]
            if not size.isdigit():
                raise GitError(f"{path}: this clone lacks its contents")
            found[path] = data[start : start + int(size)]
            position = start + int(size) + 1
        return found

    def changed_on_disk(self, files: Mapping[str, Entry]) -> set[str]:
        """Those that differ or are gone. `git diff` would rewrite the index."""
        present = [path for path in files if os.access(self.top / path, os.R_OK)]
        present = [path for path in present if (self.top / path).is_file()]
        same = (path for path, blob in self._hashes(present) if blob == files[path].blob)
        return files.keys() - same

    def _hashes(self, paths: Sequence[str]) -> Iterable[tuple[str, str]]:
        for start in range(0, len(paths), _FILES_PER_CALL):
            some = paths[start : start + _FILES_PER_CALL]
            yield from zip(some, self.text("hash-object", "--", *some).split(), strict=True)


def open_repository(folder: Path) -> Git:
    return Git(Path(Git(folder).text("rev-parse", "--show-toplevel")).resolve())


def is_source(path: str) -> bool:
    """Whether a walk of its folder would take it for code."""
    return is_code(path) and "." in path.rpartition("/")[2]
