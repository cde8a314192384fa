"""Which C++ files see which. It is found by patterns, so nothing has to be parsed for it."""

import codecs
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from codemods.source import Project

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*(["<])([^">\r\n]+)')
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# These hold the definitions for the header that includes them.
_CONTINUATIONS = (".inl", ".ipp", ".tpp", "-inl.h")


class Includes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._seen_from: dict[str, list[str]] = {}
        self._seeing: dict[str, list[str]] = {}

    def in_reach_of(self, is_a_source: Callable[[bytes], object]) -> set[str]:
        """The files whose text passes the test, and those that include one of them."""
        direct = [p for p in self._project.cpp_paths if is_a_source(self.searchable(p))]
        return set(_closure(direct, lambda path: self._includers[path]))

    def searchable(self, path: str) -> bytes:
        """Also of a file that cannot be parsed: it has to be known that it takes part."""
        data = self._project.stored(path)
        return data.replace(b"\0", b"") if data.startswith(_UTF_16_MARKS) else data

    def seen_from(self, path: str) -> list[str]:
        """The file, and all that it includes; the nearest first."""
        if path not in self._seen_from:
            self._seen_from[path] = _closure([path], self._included.__getitem__)
        return self._seen_from[path]

    def seeing(self, path: str) -> list[str]:
        """The file, and all that include it."""
        if path not in self._seeing:
            self._seeing[path] = _closure([path], self._includers.__getitem__)
        return self._seeing[path]

    @cached_property
    def _included(self) -> dict[str, list[str]]:
        paths = self._project.cpp_paths
        by_name = defaultdict(list)
        for path in paths:
            by_name[posixpath.basename(path)].append(path)
        included: dict[str, list[str]] = {path: [] for path in paths}
        for path in paths:
            for bracket, spelled in _INCLUDE.findall(self.searchable(path)):
                name = os.fsdecode(spelled).replace("\\", "/")
                candidates = by_name.get(posixpath.basename(name), ())
                for header in _resolve(path, name, candidates, is_quoted=bracket == b'"'):
                    included[path].append(header)
                    if header.endswith(_CONTINUATIONS):
                        included[header].append(path)
        return included

    @cached_property
    def _includers(self) -> dict[str, list[str]]:
        includers: dict[str, list[str]] = {path: [] for path in self._included}
        for path, headers in self._included.items():
            for header in headers:
                includers[header].append(path)
        return includers


def _resolve(path: str, name: str, candidates: Sequence[str], *, is_quoted: bool) -> list[str]:
    """The compiler's search path is not known, so the nearest file that fits is taken."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
    if is_quoted and beside in candidates:
        return [beside]
    ending = "/" + re.sub(r"^(\.\.?/)+", "", name)
    fitting = [each for each in candidates if f"/{each}".endswith(ending) and each != path]
    nearness = {each: len(posixpath.commonpath([each, path])) for each in fitting}
    nearest = max(nearness.values(), default=0)
    return [each for each in fitting if nearness[each] == nearest]


def _closure(start: Iterable[str], neighbours: Callable[[str], list[str]]) -> list[str]:
    found = list(start)
    seen = set(found)
    for path in found:
        new = [each for each in dict.fromkeys(neighbours(path)) if each not in seen]
        found += new
        seen.update(new)
    return found
