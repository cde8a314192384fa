"""What an expression is: its type, the variable that it names, the functions that it calls."""

from codemods.libtorch import tables
from codemods.libtorch.reading import syntax
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.declarations import Class, Function, Variable
from codemods.libtorch.reading.kinds import TENSOR, TENSORS, UNKNOWN, Kind, Type, TypeReader
from codemods.libtorch.reading.memo import memoised
from codemods.libtorch.reading.names import Names
from codemods.libtorch.reading.scopes import Scopes
from codemods.libtorch.reading.syntax import Call
from codemods.source.cpp.nodes import Node

_TENSOR_NAMESPACES = ("torch", "torch::nn::functional")
_TORCH_FUNCTIONS = tables.FOLLOWING.union(tables.FACTORY_ARGUMENTS, tables.OPTION_SETTERS)
_LITERALS = {
    **dict.fromkeys(("number_literal", "true", "false", "sizeof_expression"), Kind.NUMBER),
    **dict.fromkeys(("string_literal", "concatenated_string", "null"), Kind.OTHER),
}
_TENSOR_ANSWERS = {
    **dict.fromkeys(tables.GIVING_NO_TENSOR | tables.NEEDING_CPU - {"pin_memory"}, Kind.OTHER),
    **dict.fromkeys(tables.GIVING_NUMBERS, Kind.NUMBER),
    **dict.fromkeys(("dtype", "scalar_type"), Kind.DTYPE),
    "device": Kind.DEVICE,
    "options": Kind.OPTIONS,
}
_CALL_METHODS = ("operator()", "forward")
_NUMBER_FUNCTIONS = ("abs", "ceil", "cos", "exp", "floor", "log", "max", "min", "pow", "sqrt")


class Expressions:
    def __init__(self, names: Names, classes: Classes) -> None:
        self._names = names
        self._classes = classes
        self.scopes = Scopes(names, classes)
        self.written = TypeReader(names, classes).read
        self._pending: set[Variable] = set()

    @memoised
    def variable(self, node: Node) -> Variable | None:
        node = syntax.unwrapped(node)
        if node.kind == "identifier":
            return self.scopes.variable(node)
        if node.kind == "field_expression":
            owner = self.type(node["argument"]).defined
            return self._classes.field(owner, node["field"].text) if owner else None
        return None

    @memoised
    def variable_type(self, variable: Variable) -> Type:
        written = variable.declaration["type"]
        if variable.is_declared_with("array_declarator"):
            return Type(Kind.SEQUENCE, arguments=(self.written(written),))
        if written.kind == "placeholder_type_specifier":
            return self._deduced(variable)
        declared = self.written(written)
        is_pointer = variable.is_declared_with("pointer_declarator")
        return declared._replace(is_holder=False, is_shared=False) if is_pointer else declared

    def _deduced(self, variable: Variable) -> Type:
        if variable in self._pending:
            return UNKNOWN
        self._pending.add(variable)
        try:
            value = variable.initialiser
            if variable.is_loop_variable:
                whole = self._item_type(variable.declaration["right"])
            else:
                whole = self.type(value.first if value.kind in syntax.LISTS else value)
            if variable.is_declared_with("structured_binding_declarator"):
                return TENSOR if whole == TENSORS or whole.kind is Kind.BATCH else UNKNOWN
            return whole
        finally:
            self._pending.discard(variable)

    def _item_type(self, iterated: Node) -> Type:
        container = self.type(iterated)
        if container.kind is Kind.UNKNOWN and "loader" in iterated.text.lower():
            return Type(Kind.BATCH)  # a loader is passed on as a template's argument
        return UNKNOWN if container.kind is Kind.MAP else container.element

    @memoised
    def type(self, node: Node) -> Type:
        if node.kind in _LITERALS:
            return Type(_LITERALS[node.kind])
        if variable := self.variable(node):
            return self.variable_type(variable)
        match node.kind:
            case "this":
                owner = self._names.class_around(node)
                is_module = owner and self._classes.is_module(owner)
                return Type(Kind.MODULE if is_module else Kind.OTHER, defined=owner)
            case "parenthesized_expression" | "pointer_expression" | "unary_expression":
                return self.type(node.last)
            case "assignment_expression":
                return self.type(node["left"])
            case "binary_expression" | "conditional_expression":
                return self._of_operands(node)
            case "subscript_expression":
                whole = self.type(node["argument"])
                return whole if whole.kind is Kind.TENSOR else whole.element
            case "new_expression" | "compound_literal_expression" | "cast_expression":
                return self.written(node["type"])
            case "field_expression":
                return self._of_library_field(node)
            case "identifier" | "qualified_identifier":
                return _of_constant(syntax.name_of(node))
        call = syntax.as_call(node)
        return self._of_call(call) if call else UNKNOWN

    def _of_operands(self, node: Node) -> Type:
        roles = ("left", "right", "consequence", "alternative")
        operands = (each for each in node.children if each.role in roles and each.kind != "null")
        types = list(map(self.type, operands))
        if TENSOR in types:
            return TENSOR
        is_choice = node.kind == "conditional_expression"
        known = [each for each in types if each != UNKNOWN or not is_choice]
        return known[0] if known and all(each.kind is known[0].kind for each in known) else UNKNOWN

    def _of_library_field(self, node: Node) -> Type:
        owner, name = self.type(node["argument"]), node["field"].text
        is_weight = bool(owner.layer) and name in ("weight", "bias")
        is_batch_part = owner.kind is Kind.BATCH and name in ("data", "target")
        is_half = owner == TENSORS and name in ("first", "second")
        return TENSOR if is_weight or is_batch_part or is_half else UNKNOWN

    def _of_call(self, call: Call) -> Type:
        if (built := self.constructed(call.node)) is not None:
            return built
        if targets := self.targets(call):
            returned = targets[0].node["type"]
            return UNKNOWN if len(targets) > 1 and self._differ(targets) else self.written(returned)
        if call.name in tables.REGISTRATIONS and len(call.arguments) > 1:
            return self.type(call.arguments[1])
        if layer := self.called_module(call):
            return self._of_result(self.type(layer), call)
        return self._of_method(call) if call.receiver else self._of_function(call)

    def _of_result(self, layer: Type, call: Call) -> Type:
        if asked_for := syntax.template_arguments(call.callee):
            return self.written(asked_for[0])
        if layer.layer in tables.LAYERS_GIVING_SEVERAL:  # an LSTM's state is a tuple in a tuple
            return TENSORS if layer.layer != "LSTM" else Type(Kind.SEQUENCE)
        return TENSOR if layer.layer else UNKNOWN

    def _of_operation(self, call: Call) -> Type:
        settings = call.arguments[not call.receiver :]
        has_a_dimension = bool(settings) and self.type(settings[0]).kind is not Kind.TENSOR
        is_along = has_a_dimension and call.name in tables.GIVING_SEVERAL_ALONG_A_DIMENSION
        return TENSORS if is_along or call.name in tables.GIVING_SEVERAL else TENSOR

    def _differ(self, overloads: list[Function]) -> bool:
        return len({self.written(each.node["type"]) for each in overloads}) > 1

    def _of_method(self, call: Call) -> Type:
        receiver, name = self.type(call.receiver), call.name
        if receiver.kind is Kind.TENSOR:
            return (
                Type(_TENSOR_ANSWERS[name]) if name in _TENSOR_ANSWERS else self._of_operation(call)
            )
        if receiver.kind is Kind.OPTIONS or receiver == Type(Kind.OTHER):
            return receiver if call.arguments else UNKNOWN  # a setter gives its options back
        if name == "as" and (given := syntax.template_arguments(call.callee)):
            return self.written(given[0])
        if name in tables.ELEMENT_GETTERS:
            return receiver.element
        if name in ("get", "ptr") and receiver.kind is Kind.MODULE:
            return receiver
        if name in ("parameters", "buffers") and receiver.kind is Kind.MODULE:
            return TENSORS
        return {"toTensor": TENSOR, "size": Type(Kind.NUMBER)}.get(name, UNKNOWN)

    def _of_function(self, call: Call) -> Type:
        if name := self.torch_function(call):
            return Type(Kind.OPTIONS) if name in tables.OPTION_SETTERS else self._of_operation(call)
        if self._names.library_name(call.callee, "torch::jit::load".__eq__):
            return Type(Kind.SCRIPT)
        if call.name == "make_data_loader":
            return Type(Kind.SEQUENCE, arguments=(Type(Kind.BATCH),))
        if call.name == "static_cast":
            return self.written(syntax.template_arguments(call.callee)[0])
        if call.callee.kind == "primitive_type" or call.name in _NUMBER_FUNCTIONS:
            return Type(Kind.NUMBER)
        given = [self.type(each) for each in call.arguments]
        if call.name in ("make_pair", "make_tuple"):
            return TENSORS if set(given) == {TENSOR} else UNKNOWN
        if call.name == "get" and given == [Type(Kind.SEQUENCE)]:
            return {"get<0>": TENSOR, "get<1>": TENSORS}.get(call.callee.text[-6:], UNKNOWN)
        if len(given) == 1 and call.name in ("get", "move"):
            return given[0].element if call.name == "get" else given[0]
        return UNKNOWN

    @memoised
    def constructed(self, node: Node) -> Type | None:
        """The type that this expression, or this list of a variable's arguments, constructs."""
        if node.kind in syntax.LISTS:
            variable = self.initialised_by(node)
            return variable and self.variable_type(variable)
        if node.kind in ("new_expression", "compound_literal_expression"):
            return self.written(node["type"])
        call = syntax.as_call(node)
        if call is None or call.receiver or self.variable(call.callee):
            return None
        built = self.written(call.callee)
        return None if built.kind is Kind.UNKNOWN else built

    def initialised_by(self, value: Node) -> Variable | None:
        holder = value.parent
        if holder.kind == "field_initializer":
            owner = self._names.class_around(holder)
            return owner.fields.get(holder.first.text) if owner else None
        if value.role not in ("value", "default_value"):
            return None
        declarator = holder.children[holder.children.index(value) - 1]
        names = syntax.declared_names(declarator) if declarator.role == "declarator" else []
        return Variable(names[0]) if len(names) == 1 else None

    def torch_function(self, call: Call) -> str | None:
        """The name of a free function of libtorch that gives a tensor or its options."""
        if call.receiver or self.variable(call.callee) or self.targets(call):
            return None
        is_qualified = len(syntax.name_of(call.callee)) > 1

        def gives_a_tensor(name: str) -> bool:
            namespace, _, last = name.rpartition("::")
            return namespace in _TENSOR_NAMESPACES and last.removesuffix("_") in _TORCH_FUNCTIONS

        # Without a qualifier, `sqrt(2.0)` is the standard library's.
        if not is_qualified and call.name in _NUMBER_FUNCTIONS:
            return call.name if TENSOR in map(self.type, call.arguments) else None
        return call.name if self._names.library_name(call.callee, gives_a_tensor) else None

    def called_module(self, call: Call) -> Node | None:
        """The `layer` of `layer(x)` or `layer->forward(x)`."""
        called = call.receiver if call.name == "forward" else call.node["function"]
        if call.name == "forward" and called and self.type(called).kind is Kind.UNKNOWN:
            return called  # as a template's argument
        is_object = call.name == "forward" or not self._is_type_name(called)
        is_module = is_object and self.type(called).kind in (Kind.MODULE, Kind.SCRIPT)
        return called if is_module else None

    def called_lambda(self, call: Call) -> Node | None:
        variable = self.variable(call.node["function"])
        is_lambda = variable is not None and variable.initialiser.kind == "lambda_expression"
        return variable.initialiser if variable and is_lambda else None

    def results(self, call: Call) -> list[Node]:
        """What the project's functions, or a local lambda, return to a call."""
        bodies = [*(each.node for each in self.targets(call)), self.called_lambda(call)]
        return [value for body in bodies if body for value in syntax.returned_values(body)]

    def _is_type_name(self, node: Node) -> bool:
        return bool(syntax.name_of(node)) and self.variable(node) is None

    def targets(self, call: Call) -> list[Function]:
        """The project's functions that a call may run. Constructors are not among them."""
        return self._targets(call.node)

    @memoised
    def _targets(self, node: Node) -> list[Function]:
        call = syntax.as_call(node)
        assert call is not None
        name = syntax.name_of(call.callee)
        if self.variable(node["function"]) or not name:
            owner = self.type(node["function"]).defined
            methods = (self._classes.methods_named(owner, n) for n in _CALL_METHODS if owner)
            return next(filter(None, methods), [])
        owner = self.type(call.receiver).defined if call.receiver else self._qualifier(call)
        found = self._classes.methods_named(owner, call.name) if owner else []
        if not found and not call.receiver:
            found = self._names.free_functions(name, node)
        constructors = (each for each in found if not each.node["type"])
        fitting = (each for each in found if len(each.parameters) >= len(call.arguments))
        return [] if any(constructors) else list(fitting)

    def _qualifier(self, call: Call) -> Class | None:
        """The class in which a call without a receiver looks first."""
        qualifier = syntax.name_of(call.callee)[:-1]
        if not qualifier:
            return self._names.class_around(call.node)
        found = self._names.named_type(qualifier, call.node)
        return found if isinstance(found, Class) else None


def _of_constant(name: syntax.Name) -> Type:
    last = "".join(name[-1:])
    if last in tables.CPU_NAMES or last in tables.GPU_NAMES:
        return Type(Kind.DEVICE)
    if last in tables.DTYPE_NAMES or "ScalarType" in name:
        return Type(Kind.DTYPE)
    return Type(Kind.NUMBER) if last.startswith("M_") else UNKNOWN
