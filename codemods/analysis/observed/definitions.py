"""Finds the class or function of the project that a run named."""

from codemods.analysis.observed.state import ObservedRun
from codemods.flow.definitions import Class, Function
from codemods.flow.heap import Value


def definition(run: ObservedRun, where: tuple[str, str] | None) -> Class | Function | None:
    if where is None:
        return None
    path, qualified_name = where
    first, *inner = qualified_name.split(".")
    named = [d for d in run.queries.outline(path).definitions.values() if _name(d) == first]
    found: Value | None = named[0] if len(named) == 1 else None
    for name in inner:
        found = found.members.get(name) if type(found) is Class else None
    if type(found) is Function:  # whatever its decorators did, this is the code that ran
        return found.bare()
    return found if type(found) is Class else None


def _name(definition: Class | Function) -> str:
    return definition.name if isinstance(definition, Function) else definition.node.name
