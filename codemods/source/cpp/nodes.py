"""tree-sitter's nodes, with parents that cost nothing to ask for and an identity of their own."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter

    from codemods.source.cpp.file import CppSource


class Node:
    """A child or a parent that is not there is a false node of no kind, never `None`."""

    __slots__ = ("_children", "_parent", "_raw", "end", "file", "kind", "role", "start")

    def __init__(
        self, file: CppSource, raw: tree_sitter.Node | None, parent: Node | None, role: str = ""
    ) -> None:
        self.file = file
        self.role = role  # the grammar's name for its place in the parent
        self.kind = raw.type if raw else ""
        self.start, self.end = raw.byte_range if raw else (0, 0)
        self._raw = raw
        self._parent = parent
        self._children: list[Node] | None = None

    def __bool__(self) -> bool:
        return self._raw is not None

    def __repr__(self) -> str:
        return f"<{self.kind} {self.text[:40]!r}>"

    def __getitem__(self, role: str) -> Node:
        return next((child for child in self.children if child.role == role), self.file.nothing)

    @property
    def parent(self) -> Node:
        return self._parent or self.file.nothing

    @property
    def children(self) -> list[Node]:
        """Without punctuation and comments. They are made when first asked for."""
        if self._children is None:
            self._children = list(self._make_children())
        return self._children

    def _make_children(self) -> Iterator[Node]:
        if self._raw is None:
            return
        cursor = self._raw.walk()
        has_more = cursor.goto_first_child()
        while has_more and (raw := cursor.node):
            if (raw.is_named or cursor.field_name) and raw.type != "comment":
                yield Node(self.file, raw, self, cursor.field_name or "")
            has_more = cursor.goto_next_sibling()

    @property
    def first(self) -> Node:
        return self.children[0] if self.children else self.file.nothing

    @property
    def last(self) -> Node:
        return self.children[-1] if self.children else self.file.nothing

    @property
    def text(self) -> str:
        return self.file.data[self.start : self.end].decode(self.file.encoding, "replace")

    @property
    def has_error(self) -> bool:
        return self._raw is not None and self._raw.has_error

    def of_kind(self, *kinds: str) -> list[Node]:
        return [child for child in self.children if child.kind in kinds]

    def ancestors(self) -> Iterator[Node]:
        node = self._parent
        while node is not None:
            yield node
            node = node._parent

    def enclosing(self, *kinds: str) -> Node:
        return next((each for each in self.ancestors() if each.kind in kinds), self.file.nothing)

    def contains(self, other: Node) -> bool:
        return self.file is other.file and self.start <= other.start and other.end <= self.end

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def innermost_at(self, offset: int) -> Node:
        node = self
        while True:
            index = bisect.bisect_right(node.children, offset, key=lambda child: child.start) - 1
            if index < 0 or node.children[index].end <= offset:
                return node
            node = node.children[index]

    def first_error(self) -> Node:
        """Where the trouble starts, in a node that has an error."""
        node = self
        while child := next((each for each in node.children if each.has_error), None):
            node = child
        return node
