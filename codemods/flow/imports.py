"""Import statements, and the variables of modules."""

import ast

from codemods.devices.terms import Variable
from codemods.flow.copies import Copier
from codemods.flow.definitions import Frame, Global, Imported, Namespace
from codemods.flow.escapes import observe
from codemods.flow.heap import Value
from codemods.flow.library import external
from codemods.flow.operations import ATTRIBUTE, EXECUTE, IMPORTED, SET_ATTRIBUTE
from codemods.flow.outline import imported_names
from codemods.flow.run import Run
from codemods.flow.values import NONE, External, Maybe, OneOf, Unknown, options, present
from codemods.source import Site


class _Variables:
    """One copier for each file, so that its variables still share what they hold."""

    def __init__(self) -> None:
        self.copiers: dict[str, Copier] = {}


@EXECUTE.of(ast.Import, ast.ImportFrom)
def _import(run: Run, node: ast.Import | ast.ImportFrom) -> bool:
    for name, value in imported_names(run.project.imports, run.frame.path, node):
        if type(value) is External and node in run.outline(run.frame.path).unconditional:
            for listener in IMPORTED:
                listener(run, node, value.name)
        if name != "*":
            run.heap.set(run.frame, name, value)
    return True


def resolve(run: Run, value: Value, node: ast.expr | None = None) -> Value:
    """What a binding stands for. A module of the project is read only now."""
    if type(value) is Imported:
        value = member_of(run, value.module, value.name)
    elif type(value) is Global:
        return _variable(run, value.path, value.name)
    if type(value) is OneOf and Imported in map(type, value.options):
        found = (each for option in value.options for each in options(resolve(run, option)))
        return OneOf(tuple(dict.fromkeys(found)))
    is_unread = type(value) is External and node is not None and value.site is None
    return external(run, value.name, node) if is_unread and type(value) is External else value


def member_of(run: Run, module: str, name: str) -> Value:
    path, submodule = (
        run.project.imports.file_of(module),
        run.project.imports.submodule(module, name),
    )
    if path is None and submodule is not None:
        return Namespace(submodule)
    if path is None:
        # A plain folder has only its files, and gives way to an installed package of its name.
        return external(run, f"{module.rpartition('/')[2]}.{name}")
    frame = run.module(path)
    known = frame.slots.get(name)
    if known is not None and type(present(known)) not in (Imported, OneOf):
        return present(known)
    is_bound = submodule is None or name in run.outline(path).bindings
    if is_bound and (found := global_value(run, frame, name)) is not None:
        return found
    if submodule is not None:
        return Namespace(submodule)
    return present(frame.slots.setdefault(name, Maybe(Unknown())))


def global_value(run: Run, frame: Frame, name: str) -> Value | None:
    """A module's variable that this run has not looked at yet."""
    binding = run.queries.definition(frame.path, name)
    if binding is None:
        return None
    value = resolve(run, binding)
    if type(binding) is not Global:  # another file's variable may change
        frame.slots.setdefault(name, value)
    return value


def _variable(run: Run, path: str, name: str) -> Value:
    frame = run.module(path)
    if name not in frame.slots:
        frame.slots[name] = Maybe(Unknown()) if run.is_running(frame) else _settled(run, path, name)
    value = present(frame.slots[name])
    if Imported in map(type, options(value)):
        frame.slots[name] = Unknown()  # what an import cycle sees
        frame.slots[name] = value = resolve(run, value)
    return value


def _settled(run: Run, path: str, name: str) -> Value:
    """The value that importing the file gives a variable."""
    variables = run.queries.variables(path)
    value = variables.get(name) if variables else None
    # None waits for a value from elsewhere.
    may_change = value is NONE or name in run.outline(path).rebound
    if value is None or (may_change and not run.is_live):
        run.effects.uses_state |= variables is None or may_change
        return Unknown(term=Variable(0, Site.whole_file(f"{path}:{name}")))
    copiers = run.state(_Variables).copiers
    if path not in copiers:
        copiers[path] = Copier(run, born=0)
    return copiers[path].copy(value)


@ATTRIBUTE.of(Namespace)
def _attribute(run: Run, owner: Namespace, name: str, node: ast.expr, called: bool) -> Value:
    return resolve(run, member_of(run, owner.module, name), node)


@SET_ATTRIBUTE.of(Namespace)
def _set_attribute(run: Run, owner: Namespace, name: str, value: Value, node: ast.expr) -> None:
    observe(run, value, node)
    if path := run.project.imports.file_of(owner.module):
        run.effects.uses_state = True
        run.heap.set(run.module(path), name, value)
