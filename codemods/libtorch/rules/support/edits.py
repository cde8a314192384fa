"""The few operations that all C++ fixes are made of."""

import re
from collections.abc import Sequence

from codemods.edits import CannotEdit, Edit
from codemods.edits.style import indentation, newline
from codemods.source.cpp.nodes import Node

_POSTFIX = ("identifier", "call_expression", "field_expression", "subscript_expression")
_REST_OF_LINE = re.compile(rb"[ \t]*(?=\r|\n|\Z)")  # comments are blank in the code that it reads


def _edit(near: Node, start: int, end: int, text: str) -> Edit:
    return Edit(near.file.path, start, end, text.encode(near.file.encoding))


def replace(node: Node, text: str) -> Edit:
    if node.file.code[node.start : node.end].count(b"/") != node.text.count("/"):
        raise CannotEdit("a comment is in the way")
    return _edit(node, node.start, node.end, text)


def surround(node: Node, before: str, after: str) -> list[Edit]:
    """The node's own text, comments and all, stays as it is."""
    sides = ((node.start, before), (node.end, after))
    return [_edit(node, offset, offset, text) for offset, text in sides if text]


def call_method(node: Node, call: str) -> list[Edit]:
    is_tight = node.kind in (*_POSTFIX, "parenthesized_expression")
    return surround(node, "", f".{call}") if is_tight else surround(node, "(", f").{call}")


def add_statements(block: Node, after: Node | None, lines: Sequence[str]) -> list[Edit]:
    """Below one of the block's statements, or else at its top. A tab in `lines` is one indent."""
    file = block.file
    offset = after.end if after else block.start + 1
    line = file.line_of_byte(offset - 1)
    ending = newline(file, line)
    outer, inner = _indents(block)

    def laid_out(indent: str) -> str:
        step = indent.removeprefix(outer) or "  "
        return "".join(ending + indent + each.replace("\t", step) for each in lines)

    if rest := _REST_OF_LINE.match(file.code, offset):
        if _is_inside_a_comment(block, rest.end()):
            raise CannotEdit("a comment is in the way")
        return [_edit(block, rest.end(), rest.end(), laid_out(inner))]
    if file.data[block.start + 1 : block.end - 1].strip():
        return [_edit(block, offset, offset, "".join(f" {each.strip()}" for each in lines))]
    closing = _edit(block, offset, block.end, f"{ending}{outer}}}")
    return [_edit(block, offset, offset, laid_out(inner)), closing]


def _is_inside_a_comment(near: Node, offset: int) -> bool:
    return any(start < offset < end - 1 for start, end in near.file.comment_spans)


def _indents(block: Node) -> tuple[str, str]:
    """Of the block's braces, and of its statements."""
    file = block.file
    opening = file.line_of_byte(block.start)
    statements = (each for each in block.children if not each.kind.startswith("preproc"))
    lines = (file.line_of_byte(each.start) for each in statements)
    owner = block.parent if block.parent.kind == "function_definition" else block
    is_open = file.line_of_byte(block.end - 1) > opening
    outer = indentation(file, file.line_of_byte(block.end - 1 if is_open else owner.start))
    first = next((line for line in lines if line > opening), None)
    return outer, indentation(file, first) if first else outer + _step(block)


def _step(near: Node) -> str:
    """The indent by which the file's blocks most often go in."""
    pairs = re.findall(
        rb"^([ \t]*)\S[^\r\n]*\{[ \t]*\r?\n\1([ \t]+)\w", near.file.code, re.MULTILINE
    )
    steps = [step.decode() for _, step in pairs]
    return max(dict.fromkeys(steps), key=steps.count, default="  ")
