"""Overwrites what the grammar stumbles over with code of the same length, so offsets stay true."""

import codecs
import re
from collections.abc import Iterator

from codemods.source.cpp.nodes import Node

_COMMENT_OR_STRING = re.compile(
    rb"""//(?:\\\r?\n|[^\n])* | /\*.*?(?:\*/|\Z) | R"([^(\s]{0,16})\(.*?\)\1"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'""",
    re.VERBOSE | re.DOTALL,
)
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))

HOLDER_MACRO = re.compile(rb"\bTORCH_MODULE(?:_IMPL)?\s*\(\s*(\w+)\s*(?:,\s*([\w:]+)\s*)?\)\s*;?")
# Every group of these is blanked.
_NOISE = (
    re.compile(
        rb"\b(?:class|struct)\s+([A-Z][A-Z0-9_]+)\s+(?!final\b)\w+\s*(?:final\s*)?[:{](?!:)"
    ),
    re.compile(rb"\b([A-Z][A-Z0-9_]*_(?:API|EXPORT)(?=[ \t]+[A-Za-z])|Q_OBJECT\b)"),
    re.compile(rb"\b(TORCH_ARG\s*\()[^;\n]*(,)\s*\w+\s*(\))"),
    re.compile(rb"\b(FORWARD_HAS_DEFAULT_ARGS\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\);?)"),
    re.compile(rb"(?m)^[ \t]*(#)[ \t]*\r?$"),
    re.compile(rb"(<<<[^;]*?>>>)\s*\("),
    re.compile(rb"\b(__(?:global|device|host|shared|forceinline|restrict)__)"),
)
_BRACED_VALUE = re.compile(rb"=\s*(\{(?:[^{};]|\{[^{};]*\})*\})\s*[,)]")
_SPELLED_SUBSCRIPT = re.compile(rb"[.>]operator(\[\])")
_BRACKET_OR_END = re.compile(rb"[(){};]")
_LONGEST_PARAMETER_LIST = 4_000
_DEVICE_TYPES = ("Device", "DeviceType", "TensorOptions")


def bare_code(data: bytes) -> bytes:
    """Without comments and the insides of strings, for patterns to search."""

    def emptied(found: re.Match[bytes]) -> bytes:
        blank = found[0].translate(_BLANKS)
        return blank if found[0].startswith(b"/") else b'"' + blank[2:] + b'"'

    return _COMMENT_OR_STRING.sub(emptied, _plain(data))


def comment_spans(data: bytes) -> list[tuple[int, int]]:
    found = _COMMENT_OR_STRING.finditer(_plain(data))
    return [each.span() for each in found if each[0].startswith(b"/")]


def _plain(data: bytes) -> bytes:
    if data.startswith(codecs.BOM_UTF8):
        data = b"   " + data[3:]
    return _LONE_RETURN.sub(b"\n", data)


def without_noise(code: bytes) -> bytearray:
    """Export macros, libtorch's own macros, CUDA's keywords, and default arguments in braces."""
    masked = bytearray(code)
    spans = [each.span() for each in HOLDER_MACRO.finditer(code)]
    for pattern in _NOISE:
        spans += (span for each in pattern.finditer(code) for span in each.regs[1:])
    for start, end in spans:
        masked[start:end] = code[start:end].translate(_BLANKS)
    for found in _SPELLED_SUBSCRIPT.finditer(code):
        masked[found.start(1) : found.end(1)] = b"__"
    for found in _BRACED_VALUE.finditer(code):
        if _is_in_parentheses(code, found.start()):
            masked[found.start(1) : found.end(1)] = b"0" + found[1][1:].translate(_BLANKS)
    return masked


def _is_in_parentheses(code: bytes, offset: int) -> bool:
    depth = 0
    start = max(offset - _LONGEST_PARAMETER_LIST, 0)
    for mark in reversed(_BRACKET_OR_END.findall(code, start, offset)):
        depth += (mark in b")}") - (mark in b"({")
        if depth < 0 or mark == b";":
            return bool(mark == b"(")
    return False


def constructor_arguments(root: Node, code: bytes) -> Iterator[Node]:
    """The `(device)` of each `Net net(device);`, which the grammar takes for parameters."""
    for found in re.finditer(rb"[\w>]\s+\w+\s*(\()\s*[A-Za-z_:][^;{}]*;", code):
        arguments = root.innermost_at(found.start(1))
        declaration = arguments.parent.parent
        if arguments.kind != "parameter_list" or declaration.kind != "declaration":
            continue
        is_local = bool(declaration.enclosing("compound_statement"))
        if is_local or declaration["type"].text.endswith(_DEVICE_TYPES):
            named = (each["declarator"].kind == "identifier" for each in arguments.children)
            if not any(named):
                yield arguments
