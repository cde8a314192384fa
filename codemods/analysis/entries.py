"""Analyse one file: as a script, and then each definition in it that the script never reached."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from codemods.analysis.definitions import Class, Function
from codemods.analysis.devices import Device, Place
from codemods.analysis.facts import Facts
from codemods.analysis.heap import Value, tick
from codemods.analysis.interpreter import Interpreter
from codemods.analysis.python.classes import body, find_member
from codemods.analysis.python.construction import construct
from codemods.analysis.python.functions import follow, has_decorator
from codemods.analysis.python.glance import (
    class_may_hold_a_fault,
    is_declared_tensor,
    may_hold_a_fault,
)
from codemods.analysis.pytorch.layer_moves import finish_moves
from codemods.analysis.pytorch.moves import place_modules
from codemods.analysis.pytorch.stranded import finish_handles
from codemods.analysis.pytorch.tables import FACTORIES
from codemods.analysis.pytorch.tensors import assume_tensor
from codemods.analysis.run import Call, Mode, Run
from codemods.analysis.structure import family
from codemods.analysis.syntax import defaults, last_name, parameters
from codemods.analysis.tracing import finish_tracing
from codemods.analysis.values import NUMBER, Const, External, Module, Opaque, place_of
from codemods.analysis.waypoints import DeviceKind
from codemods.source import Project, Site

# Fuel counts statements. Once it is spent, calls are no longer followed but treated as unknown.
_SCRIPT_FUEL = 30_000
# A file's other definitions share an amount that grows with the file, which keeps a run linear.
_BYTES_PER_FUEL = 40
_LEAST_FUEL = 40
_TRAINING_FUEL = 4_000  # more for a file that drives a model, since its calls lead far
_DRIVES_A_MODEL = re.compile(rb"\.backward\(| in [^#\n]*[lL]oader[^#\n]*:|__main__")
_RUNS_A_MODEL = re.compile(rb"[lL]oader\b|\.eval\(\)|\.to\(|\.cuda\(")  # enough, outside a package
_PLAIN_ANNOTATIONS: dict[str, Value] = {"int": NUMBER, "float": NUMBER}


@dataclass
class Entry:
    """One start of the interpreter. With no `definition`, it is the file's top level."""

    definition: Site | None
    facts: Facts
    reached: set[Site]


@dataclass
class FileAnalysis:
    entries: list[Entry]
    files_read: set[str]


def analyse_file(
    project: Project, path: str, start: Callable[[Project, str], Run] = Interpreter
) -> FileAnalysis:
    tree = project.source(path).tree
    analyser = _Analyser(start(project, path))
    run = analyser.run
    run.frame.slots["__name__"] = Const("__main__")
    analyser.enter(None, lambda: run.execute(tree.body))
    run.unseen_caller = True
    # Callers tend to stand below what they call, and reaching it from them gives more context.
    while pending := [each for each in reversed(run.defined) if each.scope.path == path]:
        run.defined.clear()
        for definition in sorted(pending, key=lambda each: isinstance(each, Class)):
            analyser.cover(definition)
    finish_handles(run)
    finish_tracing(run)
    run.finish()
    return FileAnalysis(analyser.entries, run.files_read)


def is_test_file(path: str) -> bool:
    return re.search(r"(^|/)(tests?/|test_[^/]*$|conftest\.py$)|_test\.py$", path) is not None


class _Analyser:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.entries: list[Entry] = []
        self.reached: set[Site] = set()
        self.covered: set[ast.AST] = set()
        data = run.project.data(run.frame.path)
        signs = _DRIVES_A_MODEL.search(data) or (not run.in_package and _RUNS_A_MODEL.search(data))
        drives = bool(signs) and not is_test_file(run.path)
        run.is_library = not drives
        self.spare_fuel = len(data) // _BYTES_PER_FUEL + (_TRAINING_FUEL if drives else 0)

    def enter(self, definition: Site | None, action: Callable[[], object]) -> None:
        run = self.run
        run.facts = run.script_facts if definition is None else Facts()
        run.reached, run.moves, run.mode, run.conditions = set(), [], Mode(), ()
        run.stranded, run.saved, run.entered = set(), [], tick()
        given = _SCRIPT_FUEL if definition is None else max(self.spare_fuel // 2, _LEAST_FUEL)
        run.fuel = given
        action()
        self.spare_fuel -= 0 if definition is None else given - run.fuel
        finish_moves(run.moves)
        self.entries.append(Entry(definition, run.facts, run.reached))
        self.reached |= run.reached

    def cover(self, definition: Function | Class) -> None:
        if definition.node in self.covered:
            return
        self.covered.add(definition.node)
        mark = self.run.heap.mark()
        if isinstance(definition, Class):
            if class_may_hold_a_fault(self.run, definition):
                self._cover_class(definition)
        elif definition.site not in self.reached and may_hold_a_fault(self.run, definition, None):
            self.enter(definition.site, partial(self._call, definition, []))
        self.run.heap.undo(mark)

    def _cover_class(self, cls: Class) -> None:
        run = self.run
        instances: list[Value] = []
        self.enter(cls.site, lambda: instances.append(self._construct(cls)))
        self._hand_to_caller(instances[0], cls)
        methods = [
            m for m in body(run, cls).slots.values() if type(m) is Function and m.owner is cls
        ]
        for method in sorted(methods, key=_entry_order):
            if method.site in self.reached or not may_hold_a_fault(run, method, instances[0]):
                continue
            mark = run.heap.mark()
            receiver: list[Value] = [cls] if has_decorator(method, "classmethod") else instances
            given = [] if has_decorator(method, "staticmethod") else receiver
            self.enter(method.site, partial(self._call, method, given))
            run.heap.undo(mark)

    def _construct(self, cls: Class) -> Value:
        initialiser = find_member(self.run, cls, "__init__")
        node = _stand_in(cls.node)
        call = self._arguments(initialiser, 1, node) if type(initialiser) is Function else None
        unknown = Call(node, [], rest_keywords=Opaque())
        return construct(self.run, cls, call or unknown, from_unseen_caller=True)

    def _hand_to_caller(self, instance: Value, cls: Class) -> None:
        """A module that does not place itself is wherever its user moves it."""
        if type(instance) is Module:
            device = Device(f"{cls.node.name} weights", DeviceKind.FOLLOWED)
            unplaced = [m for m in family(instance) if place_of(m).device.is_cpu]
            place_modules(self.run, unplaced, Place(device))

    def _call(self, function: Function, receiver: list[Value]) -> None:
        call = self._arguments(function, len(receiver), _stand_in(function.node))
        follow(self.run, function, call.with_arguments([*receiver, *call.arguments]))

    def _arguments(self, function: Function, skipped: int, node: ast.expr) -> Call:
        """What a caller that is not in sight may pass."""
        spec = function.node.args
        call = Call(node, [])
        is_forward = skipped and getattr(function.node, "name", "") == "forward"
        for position, parameter in enumerate(parameters(function.node)[skipped:]):
            annotation = last_name(parameter.annotation)
            value = _PLAIN_ANNOTATIONS.get(annotation) or Opaque(is_argument=True)
            default = defaults(function.node).get(parameter)
            is_input = is_forward and not position and not annotation and parameter.arg == "x"
            if is_declared_tensor(self.run, function, parameter) or is_input:
                assume_tensor(self.run, value, node)
            elif isinstance(default, ast.Name | ast.Attribute):
                value = self._usual_callable(function, default) or value
            if parameter is spec.vararg:
                call.rest = value
            elif parameter is spec.kwarg:
                call.rest_keywords = value
            elif parameter in spec.kwonlyargs:
                call.keywords[parameter.arg] = value
            else:
                call.arguments.append(value)
        return call

    def _usual_callable(self, function: Function, default: ast.expr) -> Value | None:
        """A function that is offered as a default is the one that most callers use."""
        with self.run.inside(function.scope):
            value = self.run.evaluate(default)
        is_factory = type(value) is External and value.name.rpartition(".")[2] in FACTORIES
        return value if is_factory or type(value) is Function else None


def _entry_order(method: Function) -> tuple[bool, bool, int]:
    name = getattr(method.node, "name", "")
    return name != "forward", name.startswith("_"), -method.node.lineno


def _stand_in(definition: ast.stmt | ast.expr) -> ast.expr:
    """A node for the call that the unseen caller makes."""
    line, column = definition.lineno, definition.col_offset
    return ast.Name("", lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)
