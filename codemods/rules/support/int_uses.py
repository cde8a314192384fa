"""Whether a 0-dim integer tensor only ever goes where an int does the same. It errs towards no."""

import ast
import re
from collections.abc import Iterator

from codemods.fixes.callers import OutOfSight
from codemods.fixes.move_calls import casts, device_argument, is_move_call, receiver_of
from codemods.models.torch import tables
from codemods.rules.rule import Context
from codemods.source import Source
from codemods.source.bindings import Defined, binders, resolve, scope_of
from codemods.source.syntax import dotted, last_name

_LAYERS = {f"torch.nn.{name}" for name in tables.WEIGHTED_LAYERS | tables.STATELESS_LAYERS}
_LOSSES = {f"torch.nn.{name}" for name in tables.LOSSES}
_FACTORIES = {f"torch.{name}" for name in (*tables.SIZED_FACTORIES, "arange", "eye", "randperm")}
_TAKE_INTS = {"range", "int", "float", *_LAYERS, *_FACTORIES}
# By name, the position of the one argument that is a shape.
_TAKE_A_SHAPE = {"torch.full": 0, "torch.randint": -1, "torch.reshape": 1, "torch.broadcast_to": 1}
_SHAPING_METHODS = ("view", "reshape", "expand", "repeat", "new_zeros", "new_ones", "new_empty")
_INTEGER_OPERATORS = ast.Add | ast.Sub | ast.Mult | ast.FloorDiv | ast.Mod
_DEVICE_NAME = re.compile(r"(^|_)dev(ice)?$", re.IGNORECASE)
_MAX_DEPTH = 8  # of assignments that are followed back


class IntUses:
    """Follows one value through names, attributes, integer arithmetic and plain calls."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: set[object] = set()
        self._verdicts: dict[object, tuple[bool, bool]] = {}
        self.is_used = False  # of the value that was last asked about

    def suit_an_int(self, source: Source, node: ast.expr) -> bool:
        self._seen, self.is_used = set(), False
        try:
            return self._ends_well(source, node)
        except (OutOfSight, RecursionError):
            return False

    def _ends_well(self, source: Source, node: ast.expr) -> bool:
        parent = source.parent(node)
        if isinstance(parent, ast.Assign):
            return all(self._is_read_as_int(source, target) for target in parent.targets)
        if isinstance(parent, ast.BinOp) and not isinstance(parent.op, ast.MatMult):
            other = parent.right if node is parent.left else parent.left
            if isinstance(parent.op, _INTEGER_OPERATORS) and self._is_int(source, other):
                return self._ends_well(source, parent)
            is_fine = self._decides_device(source, other)
        elif isinstance(parent, ast.Compare) and len(parent.ops) == 1:
            other = parent.comparators[0] if node is parent.left else parent.left
            is_fine = self._decides_device(source, other)
        elif isinstance(parent, ast.Tuple | ast.List):
            is_fine = self._is_size_argument(source, parent)
        elif parameter := self._parameter(source, node):
            return self._all_end_well(*parameter)
        else:
            is_fine = isinstance(parent, ast.Slice) or self._is_size_argument(source, node)
        self.is_used |= is_fine
        return is_fine

    def _is_size_argument(self, source: Source, node: ast.expr) -> bool:
        call, keyword = _call_with(source, node)
        if call is None or keyword in ("device", "out", "_weight"):
            return False
        name = self._resolve(source, call.func)
        if isinstance(name, str) and name in _TAKE_A_SHAPE:
            return keyword in ("size", "shape") or [node] == call.args[_TAKE_A_SHAPE[name] :][:1]
        is_method = name is None and isinstance(call.func, ast.Attribute)
        is_shaping = is_method and last_name(call) in _SHAPING_METHODS
        return name in _TAKE_INTS or (
            is_shaping and not self._context.project.defines(last_name(call))
        )

    def _parameter(self, source: Source, node: ast.expr) -> tuple[Source, ast.AST, str] | None:
        """The function of the project that takes this argument, and its name there."""
        call, keyword = _call_with(source, node)
        callee = self._resolve(source, call.func) if call else None
        if call is None or not isinstance(callee, Defined):
            return None
        function, skipped = callee.node, 0
        if isinstance(function, ast.ClassDef) and not function.decorator_list:
            constructors = binders(function, "__init__")
            function, skipped = (constructors[-1] if constructors else function), 1
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return None
        spec = function.args
        if keyword:
            names = [each.arg for each in (*spec.args, *spec.kwonlyargs) if each.arg == keyword]
        elif any(isinstance(each, ast.Starred) for each in call.args):
            return None
        else:
            positional = [*spec.posonlyargs, *spec.args][skipped + call.args.index(node) :]
            names = [each.arg for each in positional]
        return (callee.source, function, names[0]) if names else None

    def _is_read_as_int(self, source: Source, target: ast.expr) -> bool:
        if isinstance(target, ast.Name):
            is_member = any(type(d) is ast.ClassDef for d in source.definitions_around(target)[:1])
            return not is_member and self._all_end_well(source, scope_of(source, target), target.id)
        owner = owner_of(source, target)
        return owner is not None and self._all_end_well(source, owner, last_name(target))

    def _all_end_well(self, source: Source, scope: ast.AST, name: str) -> bool:
        key = scope, name
        if key in self._verdicts:
            is_fine, is_used = self._verdicts[key]
            self.is_used |= is_used
            return is_fine
        if key in self._seen:
            return True
        is_first = not self._seen  # a later verdict may rest on one that is still open
        self._seen.add(key)
        is_fine = self._reads_end_well(source, scope, name)
        if is_first:
            self._verdicts[key] = is_fine, self.is_used
        return is_fine

    def _reads_end_well(self, source: Source, scope: ast.AST, name: str) -> bool:
        for holder, node in self._mentions(source, scope, name):
            if not isinstance(node, ast.Name | ast.Attribute):
                return False  # an import, or a string for `getattr`
            if isinstance(node.ctx, ast.Load):
                if not self._ends_well(holder, node):
                    return False
            elif isinstance(holder.parent(node), ast.AugAssign):  # in place only on a tensor
                return False
        return True

    def _mentions(
        self, source: Source, scope: ast.AST, name: str
    ) -> Iterator[tuple[Source, ast.AST]]:
        """All that may mean this variable of a function or module, or attribute of a class."""
        is_local = not isinstance(scope, ast.Module | ast.ClassDef)
        everywhere = self._context.callers.mentions(name)
        for holder, node in (
            ((source, n) for n in source.spelling(name, scope)) if is_local else everywhere
        ):
            if isinstance(node, ast.Name):
                home = scope_of(holder, node)
                is_starred = isinstance(scope, ast.Module) and not binders(home, name)
                is_meant = home is scope or is_starred
            elif isinstance(node, ast.Constant):
                is_key = isinstance(holder.parent(node), ast.Expr | ast.Dict | ast.Subscript)
                is_meant = not is_local and node.value == name and not is_key
            elif isinstance(node, ast.Attribute):
                is_meant = not is_local and not _is_unrelated(owner_of(holder, node), scope)
            else:
                is_meant = isinstance(scope, ast.Module)
            if is_meant:
                yield holder, node

    def _resolve(self, source: Source, node: ast.expr) -> str | Defined | None:
        return resolve(self._context.project, source, node)

    def _is_int(self, source: Source, node: ast.expr, depth: int = 0) -> bool:
        if isinstance(node, ast.BinOp):
            return isinstance(node.op, _INTEGER_OPERATORS) and all(
                self._is_int(source, side, depth) for side in (node.left, node.right)
            )
        if isinstance(node, ast.Call) and self._resolve(source, node.func) in ("len", "int"):
            return True
        values = _values(source, node, depth)
        return is_position(node) or (
            bool(values) and all(self._is_int(source, each, depth + 1) for each in values)
        )

    def _decides_device(self, source: Source, node: ast.expr, depth: int = 0) -> bool:
        """Whether it is a tensor that arithmetic leaves where it is, unlike a 0-dim CPU one."""
        if isinstance(node, ast.BinOp):
            return any(self._decides_device(source, s, depth) for s in (node.left, node.right))
        if not isinstance(node, ast.Call):
            values = _values(source, node, depth)
            return bool(values) and all(self._decides_device(source, v, depth + 1) for v in values)
        if self.is_plain_move(source, node):
            return True
        if self._resolve(source, node.func) in _FACTORIES:
            return any(getattr(each, "elts", True) for each in node.args)
        made = [self.before_moves(source, each) for each in _values(source, node.func, depth)]
        kinds = {self._resolve(source, m.func) if isinstance(m, ast.Call) else None for m in made}
        return (
            bool(kinds)
            and kinds <= _LAYERS | _LOSSES
            and any(self._decides_device(source, each, depth + 1) for each in node.args)
            and (kinds <= _LAYERS or made != _values(source, node.func, depth))
        )

    def before_moves(self, source: Source, node: ast.expr) -> ast.expr:
        while isinstance(node, ast.Call) and self.is_plain_move(source, node):
            node = receiver_of(node)
        return node

    def is_plain_move(self, source: Source, call: ast.Call) -> bool:
        if not is_move_call(call) or casts(call):
            return False
        device = device_argument(call)
        return last_name(call) == "cuda" or (device is not None and self._is_device(source, device))

    def _is_device(self, source: Source, node: ast.expr, depth: int = 0) -> bool:
        if isinstance(node, ast.IfExp):
            return all(self._is_device(source, side, depth) for side in (node.body, node.orelse))
        if isinstance(node, ast.Constant | ast.JoinedStr):
            return isinstance(getattr(node, "value", ""), str)
        if isinstance(node, ast.Call) and self._resolve(source, node.func) == "torch.device":
            return True
        if last_name(node) != "device" and (values := _values(source, node, depth)):
            return all(self._is_device(source, each, depth + 1) for each in values)
        return bool(_DEVICE_NAME.search(last_name(node)))


def is_position(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant) and type(node.value) is int


def owner_of(source: Source, node: ast.AST) -> ast.ClassDef | None:
    """The class, if this is an attribute of a method's own instance."""
    if not isinstance(node, ast.Attribute) or not isinstance(node.value, ast.Name):
        return None
    method = scope_of(source, node.value)
    if not isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    first = [each.arg for each in (*method.args.posonlyargs, *method.args.args)][:1]
    is_static = "staticmethod" in map(dotted, method.decorator_list)
    cls = source.parent(method)
    is_own = first == [node.value.id] and not is_static
    return cls if is_own and isinstance(cls, ast.ClassDef) else None


def _is_unrelated(cls: ast.ClassDef | None, scope: ast.AST) -> bool:
    """Whether neither class can inherit from the other."""
    if cls is None or cls is scope:
        return False
    bases = (*cls.bases, *scope.bases) if isinstance(scope, ast.ClassDef) else ()
    return all(last_name(base) in ("Module", "object", "Dataset") for base in bases)


def _call_with(source: Source, node: ast.expr) -> tuple[ast.Call | None, str | None]:
    """The call of which this is an argument, and its keyword."""
    parent, keyword = source.parent(node), None
    if isinstance(parent, ast.keyword) and parent.arg:
        keyword = parent.arg
        parent = source.parent(parent)
    return (parent if isinstance(parent, ast.Call) and node is not parent.func else None), keyword


def _values(source: Source, node: ast.expr, depth: int) -> list[ast.expr]:
    """All that a variable or an own attribute is assigned; nothing unless all of it is known."""
    targets: list[ast.AST] = []
    if isinstance(node, ast.Name):
        targets = binders(scope_of(source, node), node.id)
    elif cls := owner_of(source, node):
        targets = [
            each
            for each in source.spelling(last_name(node))
            if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            if not _is_unrelated(owner_of(source, each), cls)
        ]
    statements = [source.parent(target) for target in targets]
    values = [each.value for each in statements if isinstance(each, ast.Assign)]
    return values if len(values) == len(statements) and depth < _MAX_DEPTH else []
