"""One C++ source or header: its tree, and the map from nodes to sites."""

from functools import cache, cached_property

import tree_sitter
import tree_sitter_cpp

from codemods.source import limits
from codemods.source.cpp import masking
from codemods.source.cpp.nodes import Node
from codemods.source.decoding import decode_cpp
from codemods.source.errors import conflict_in
from codemods.source.text import Site, Text, whole_word

_STATEMENTS = ("expression_statement", "declaration", "field_declaration", "return_statement")
_DEFINITIONS = ("function_definition", "class_specifier", "struct_specifier")
_NAMES = ("identifier", "field_identifier", "type_identifier", "namespace_identifier")


class CppSource(Text):
    COMMENT_OPENERS = ("//", "/*")

    @limits.within_memory()
    def __init__(self, path: str, stored: bytes) -> None:
        if len(stored) > limits.MAX_CODE_BYTES:
            raise limits.too_large(limits.MAX_CODE_BYTES)
        self.path = path
        self.data = stored
        self.encoding, self.text = decode_cpp(stored)
        limits.check_density(self.text)
        if conflict := conflict_in(self.text):
            raise conflict
        self.code = masking.bare_code(stored)
        self.nothing = Node(self, None, None)
        self._words: dict[str, list[Node]] = {}
        masked = masking.without_noise(self.code)
        self.root = self._parse(masked)
        if misread := list(masking.constructor_arguments(self.root, self.code)):
            for arguments in misread:
                masked[arguments.start], masked[arguments.end - 1] = b"{}"
            self.root = self._parse(masked)

    def _parse(self, code: bytearray) -> Node:
        root = _parser().parse(bytes(code)).root_node
        _check_depth(root)
        self.syntax_errors = _count_errors(root)
        return Node(self, root, None)

    def occurrences(self, name: str) -> list[Node]:
        """The nodes that are this very name."""
        if name not in self._words:
            found = whole_word(name.encode(self.encoding, "replace")).finditer(self.code)
            nodes = (self.root.innermost_at(each.start()) for each in found)
            self._words[name] = [node for node in nodes if node.kind in _NAMES]
        return self._words[name]

    def site(self, node: Node) -> Site:
        return self.span(node.start, node.end)

    def span(self, start: int, end: int) -> Site:
        return Site(self.path, *self._position(start), *self._position(end))

    def _position(self, offset: int) -> tuple[int, int]:
        line = self.line_of_byte(offset)
        before = self.data[self.line_start_byte(line) : offset]
        return line, len(before.decode(self.encoding, "replace").encode())

    def line_start_byte(self, line: int) -> int:
        return self.byte_offset(self.offset(line))

    def _node_at(self, site: Site) -> Node:
        return self.root.innermost_at(self.byte_offset(self.offset(site.line, site.column)))

    @cached_property
    def comment_spans(self) -> list[tuple[int, int]]:
        return masking.comment_spans(self.data)

    def comments(self) -> list[tuple[int, str]]:
        return [
            (self.line_of_byte(start), self.data[start:end].decode(self.encoding).rstrip())
            for start, end in self.comment_spans
        ]

    def statement_lines(self, site: Site) -> range:
        around = self._node_at(site).enclosing(*_STATEMENTS, "compound_statement", *_DEFINITIONS)
        whole = self.site(around) if around.kind in _STATEMENTS else site
        return range(whole.line, whole.end_line + 1)

    def scope_names(self, site: Site) -> list[str]:
        around = (each for each in self._node_at(site).ancestors() if each.kind in _DEFINITIONS)
        return [(each["name"] or each["declarator"]).text.partition("(")[0] for each in around]


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


def _check_depth(root: tree_sitter.Node) -> None:
    """Only a node with many descendants can be deep, so few have to be entered."""
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep()
        if depth + node.descendant_count > limits.MAX_DEPTH:
            pending += ((child, depth + 1) for child in node.named_children)


def _count_errors(root: tree_sitter.Node) -> int:
    count, pending = 0, [root]
    while pending:
        node = pending.pop()
        count += node.is_error or node.is_missing
        pending += (child for child in node.children if child.has_error)
    return count
