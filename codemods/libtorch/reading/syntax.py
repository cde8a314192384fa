"""The shapes of C++ code, whatever its names mean."""

from collections.abc import Iterator
from typing import NamedTuple

from codemods.source.cpp.nodes import Node

Name = tuple[str, ...]

CLASSES = ("class_specifier", "struct_specifier")
LISTS = ("argument_list", "initializer_list")
LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
CONDITIONAL_TEXT = ("preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif")
CALLABLES = ("function_definition", "lambda_expression")
_BRANCHES = ("if_statement", "switch_statement", "conditional_expression", "catch_clause")
_PLAIN_NAMES = ("identifier", "field_identifier", "type_identifier", "namespace_identifier")
_TEMPLATES = ("template_type", "template_function", "template_method")


class Call(NamedTuple):
    node: Node
    receiver: Node  # what stands before `.` or `->`
    callee: Node  # the name, or else the expression that is called
    arguments: list[Node]

    @property
    def name(self) -> str:
        return "".join(name_of(self.callee)[-1:])


def as_call(node: Node) -> Call | None:
    if node.kind != "call_expression":
        return None
    function, arguments = node["function"], node["arguments"].children
    if function.kind == "field_expression":
        return Call(node, function["argument"], function["field"], arguments)
    return Call(node, node.file.nothing, function, arguments)


def call_on(receiver: Node) -> Call | None:
    """The call `receiver.method(...)`."""
    access = receiver.parent
    is_called = access.kind == "field_expression" and access.role == "function"
    return as_call(access.parent) if is_called and receiver.role == "argument" else None


def call_with(argument: Node) -> Call | None:
    return as_call(argument.parent.parent) if argument.parent.kind == "argument_list" else None


def call_named_by(name: Node) -> Call | None:
    node = whole_name(name)
    if node.role == "field":
        node = node.parent
    return as_call(node.parent) if node.role == "function" else None


def calls_in(node: Node) -> Iterator[Call]:
    return filter(None, map(as_call, node.walk()))


def name_of(node: Node) -> Name:
    """`a::B<T>::c` gives a, B and c. What is no name gives nothing."""
    if node.kind in _PLAIN_NAMES or node.kind in ("operator_name", "destructor_name"):
        return (node.text,)
    if node.kind in _TEMPLATES:
        return name_of(node["name"])
    if node.kind in ("qualified_identifier", "nested_namespace_specifier", "dependent_name"):
        return tuple(part for child in node.children for part in name_of(child))
    return ()


def whole_name(part: Node) -> Node:
    """From the last part of a name, out over its qualifiers and template arguments."""
    while (part.role == "name" and part.parent.kind in (*_TEMPLATES, "qualified_identifier")) or (
        part.parent.kind == "dependent_name"
    ):
        part = part.parent
    return part


def template_arguments(name: Node) -> list[Node]:
    while name.kind in ("qualified_identifier", "dependent_name"):
        name = name.last
    return name["arguments"].children if name.kind in _TEMPLATES else []


def unwrapped(node: Node) -> Node:
    while node.kind == "parenthesized_expression":
        node = node.first
    return node


def is_this(node: Node) -> bool:
    node = unwrapped(node)
    return "this" in (node.kind, node.kind == "pointer_expression" and node["argument"].kind)


def is_null(value: Node) -> bool:
    is_wrapped = value.kind in LISTS and len(value.children) == 1
    inner = value.first if is_wrapped else value["arguments"] or value
    return inner.kind == "null" or (inner is not value and is_null(inner))


def string_value(node: Node) -> str | None:
    return node.text[1:-1] if node.kind == "string_literal" else None


def declared_names(declarator: Node) -> list[Node]:
    """The variables in a declarator. A function's has none."""
    if declarator.kind in ("identifier", "field_identifier"):
        return [declarator]
    if declarator.kind == "structured_binding_declarator":
        return declarator.children
    if not declarator or declarator.kind == "function_declarator":
        return []
    return declared_names(declarator["declarator"] or declarator.last)


def names_declared_by(declaration: Node) -> list[Node]:
    declarators = (child for child in declaration.children if child.role == "declarator")
    return [name for each in declarators for name in declared_names(each)]


def function_declarator(declaration: Node) -> Node:
    node = declaration["declarator"]
    while node and node.kind != "function_declarator":
        node = node["declarator"] or node.last
    return node


def statements_in(block: Node) -> Iterator[Node]:
    """With those under `#if` in place of the directive, and without those under `#if 0`."""
    for child in block.children:
        if child.kind == "preproc_if" and child["condition"].text == "0":
            yield from statements_in(child["alternative"])
        elif child.kind in (*CONDITIONAL_TEXT, "template_declaration"):
            yield from statements_in(child)
        else:
            yield child


def between(node: Node, outer: Node) -> Iterator[Node]:
    """The ancestors of `node` that lie inside `outer`."""
    for each in node.ancestors():
        if each is outer:
            return
        yield each


def statement_in(block: Node, node: Node) -> Node:
    """The block's own statement that holds `node`."""
    return [node, *between(node, block)][-1]


def may_repeat(node: Node, outer: Node) -> bool:
    return any(each.kind in (*LOOPS, "lambda_expression") for each in between(node, outer))


def may_be_passed_over(node: Node, outer: Node) -> bool:
    optional = (*_BRANCHES, *CONDITIONAL_TEXT)
    return may_repeat(node, outer) or any(each.kind in optional for each in between(node, outer))


def common_ancestor(first: Node, second: Node) -> Node:
    return next((each for each in first.ancestors() if each.contains(second)), first.file.nothing)


def exclude_each_other(first: Node, second: Node) -> bool:
    """Whether they lie on different sides of an `if` or an `#if`."""
    other_side = common_ancestor(first, second)["alternative"]
    is_tested = other_side.parent["condition"].contains
    on_one_side = other_side.contains(first) == other_side.contains(second)
    return bool(other_side) and not (on_one_side or is_tested(first) or is_tested(second))


def returns_before(node: Node, after: Node | None = None) -> bool:
    """Whether its function may return before it gets there."""
    function = node.enclosing(*CALLABLES)
    returns = (each for each in function["body"].walk() if each.kind == "return_statement")
    own = (each for each in returns if each.enclosing(*CALLABLES) is function)
    return any((after.start if after else 0) < each.start < node.end for each in own)


def returned_values(function: Node) -> list[Node]:
    returns = (each for each in function["body"].walk() if each.kind == "return_statement")
    return [each.first for each in returns if each.first and each.enclosing(*CALLABLES) is function]


def brief(node: Node) -> str:
    """Code as a message quotes it."""
    text = " ".join(node.text.split())
    return text if len(text) <= 40 else f"{text[:37]}..."
