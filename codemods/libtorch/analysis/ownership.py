"""Finds the layers that only one member of a module holds, and that nothing registers or moves."""

from codemods.libtorch import tables
from codemods.libtorch.analysis.contents import Content, content_of, worst_of
from codemods.libtorch.analysis.flow import How, Use
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.declarations import Variable
from codemods.libtorch.reading.kinds import Kind, Type
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.references import arguments_of, is_assigned
from codemods.libtorch.tables import State
from codemods.source.cpp.nodes import Node

_PLACING = ("to", "load", "reset", "swap", *tables.REGISTRATIONS)


class Ownership:
    """Each answer is None unless the layers are new, and are known under no other name."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._expressions = program.expressions
        self._references = program.references
        self._pending: set[Node] = set()

    def of_variable(self, variable: Variable, handed_on_at: Node | None = None) -> Content | None:
        if variable.is_loop_variable or variable.has("static"):
            return None
        is_reused = (
            handed_on_at is not None
            and variable.is_local
            and syntax.may_repeat(handed_on_at, syntax.common_ancestor(handed_on_at, variable.node))
        )
        given = self._references.arguments_for(variable)
        if is_reused or (variable.is_parameter and not given):
            return None
        mentions = [e for e in self._references.mentions(variable) if e is not handed_on_at]
        if not all(self._keeps_it(use, variable) for use in self._program.flow.uses(mentions)):
            return None
        declared = self._expressions.variable_type(variable)
        values = [*given, *(each.value for each in self._references.definitions(variable))]
        contents = [self._of_value(each) for each in values if not syntax.is_null(each)]
        is_given_a_value = variable.initialiser or (
            values and declared.layer in tables.LAYERS_WITH_TENSORS
        )
        if declared.is_holder and not is_given_a_value:  # it may be built by default
            contents.append(content_of(self._program, declared, []))
        contents += (
            self._of_filling(each, declared) for each in self._fillings(variable, mentions)
        )
        return worst_of(contents)

    def fillings(self, container: Variable) -> list[Node]:
        """The calls and the assignments that put an element in."""
        return self._fillings(container, self._references.mentions(container))

    def _fillings(self, container: Variable, mentions: list[Node]) -> list[Node]:
        declared = self._expressions.variable_type(container)
        if not declared.arguments and declared.layer not in tables.CONTAINER_LAYERS:
            return []
        uses = self._program.flow.uses(mentions)
        calls = [use.node for use in uses if use.how is How.METHOD and use.name in tables.FILLERS]
        elements = filter(None, map(_element_of, mentions))
        return [*calls, *(each.parent for each in elements if is_assigned(each))]

    def _keeps_it(self, use: Use, variable: Variable) -> bool:
        if use.how is How.STORED:
            return Variable(use.node) == variable or Variable(use.node).is_local
        if use.how is How.ARGUMENT:
            return use.name == "save"
        if use.how is How.FIELD:
            return not is_assigned(use.node) and not self._is_placed_by_hand(use.node)
        return use.how is How.METHOD and use.name not in _PLACING and self._is_harmless(use)

    def _is_harmless(self, use: Use) -> bool:
        """Whether a method neither places layers nor hands them out, as `begin` does."""
        call = syntax.as_call(use.node)
        if call is None or use.name in tables.BLIND_METHODS or self._expressions.targets(call):
            return True
        if use.name == "apply":
            given = call.node["arguments"].first
            named = self._program.names.free_functions(syntax.name_of(given) or ("",), given)
            bodies = [each.body for each in named] or [given]
            is_seen = bool(named) or given.kind == "lambda_expression"
            return is_seen and not any(
                c.name in _PLACING for b in bodies for c in syntax.calls_in(b)
            )
        if use.name.endswith(("children", "modules")):
            return not any(each.name in _PLACING for each in self._program.flow.uses([use.node]))
        layer = self._expressions.type(call.receiver).layer
        is_a_layers_own = bool(layer) and layer not in tables.CONTAINER_LAYERS
        is_known = is_a_layers_own or use.name in tables.MODULE_METHODS
        return is_known and not self._is_placed_by_hand(use.node)

    def _is_placed_by_hand(self, weights: Node) -> bool:
        placing = ("set_data", *tables.REGISTRATIONS)
        return any(use.name in placing for use in self._program.flow.uses([weights]))

    def _of_filling(self, filling: Node, container: Type) -> Content | None:
        call = syntax.as_call(filling)
        if call is None:
            return self._of_value(filling["right"])
        if call.name == "emplace_back" and container.element.is_holder:
            return self._of_construction(container.element, call.arguments)
        return self._of_parts(call.arguments[-1:], may_be_layers=True)  # a key may come first

    @memoised
    def _of_value(self, value: Node) -> Content | None:
        if value in self._pending:
            return None
        self._pending.add(value)
        try:
            return self._of_expression(syntax.unwrapped(value))
        finally:
            self._pending.discard(value)

    def _of_expression(self, value: Node) -> Content | None:
        if value.kind == "conditional_expression":
            sides = (value["consequence"], value["alternative"])
            return worst_of(self._of_value(each) for each in sides if not syntax.is_null(each))
        if variable := self._expressions.variable(value):
            return self.of_variable(variable, value)
        if built := self._expressions.constructed(value):
            is_repetition = built.kind is Kind.SEQUENCE and value.kind != "initializer_list"
            if is_repetition and len(arguments_of(value)) > 1 and not value["value"]:
                return None  # `vector<Linear>(3, layer)` holds one layer three times
            return self._of_construction(built, arguments_of(value))
        if value.kind == "initializer_list":
            return self._of_parts(value.children, may_be_layers=True)
        call = syntax.as_call(value)
        if call and call.name in ("move", "make_pair"):
            return self._of_parts(call.arguments, may_be_layers=True)
        if call and not call.receiver and _is_type_parameter(call.callee):
            parts = self._of_parts(call.arguments, may_be_layers=False)
            return worst_of([parts, Content(State.TENSORS, has_a_mode=True)])
        if call is None or any(each.node.has_error for each in self._expressions.targets(call)):
            return None
        results = [each for each in self._expressions.results(call) if not syntax.is_null(each)]
        return worst_of(map(self._of_value, results)) if results else None

    def _of_construction(self, built: Type, arguments: list[Node]) -> Content | None:
        is_container = built.layer in tables.CONTAINER_LAYERS or built.kind is not Kind.MODULE
        # A lone argument may be a layer, which the holder then shares.
        may_share = len(arguments) == 1 and not self._takes_one_setting(built, arguments[0])
        parts = self._of_parts(arguments, may_be_layers=is_container or may_share)
        return worst_of([parts, content_of(self._program, built, arguments)])

    def _takes_one_setting(self, built: Type, argument: Node) -> bool:
        """Whether it is a layer such as `BatchNorm2d(width)`, and no module has a part in that."""
        if any(self._expressions.type(each).holds_modules for each in argument.walk()):
            return False
        if built.defined is None:
            needs_more = (
                built.layer in tables.LAYERS_WITH_TENSORS and "BatchNorm" not in built.layer
            )
            return not needs_more or "options" in argument.text.lower()
        return any(each.parameters for each in self._program.names.constructors(built.defined))

    def _of_parts(self, arguments: list[Node], *, may_be_layers: bool) -> Content | None:
        def is_layer(argument: Node) -> bool:
            given, call = self._expressions.type(argument), syntax.as_call(argument)
            if argument.kind == "initializer_list":
                return any(map(is_layer, argument.children))
            is_name = argument.kind == "binary_expression" or (call and call.name == "to_string")
            is_unknown = given.kind is Kind.UNKNOWN and not is_name
            return given.holds_modules or (may_be_layers and is_unknown)

        return worst_of(map(self._of_value, filter(is_layer, arguments)))


def _element_of(container: Node) -> Node | None:
    if container.parent.kind == "subscript_expression":
        return container.parent
    call = syntax.call_on(container)
    return call.node if call and call.name in tables.ELEMENT_GETTERS else None


def _is_type_parameter(name: Node) -> bool:
    templates = (each for each in name.ancestors() if each.kind == "template_declaration")
    declared = (each for template in templates for each in template["parameters"].children)
    return any("type_parameter" in each.kind and each.first.text == name.text for each in declared)
