"""Pieces of code, and evidence, as they appear in messages."""

import ast

from codemods.flow.waypoints import Conflict, Note
from codemods.source import Project, Site
from codemods.source.syntax import abridged


def code(node: ast.AST) -> str:
    return f"`{abridged(node)}`"


def listed(names: list[str]) -> str:
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def consumer(project: Project, site: Site) -> str:
    """The call or operation at a site."""
    source = project.source(site.path)
    node = source.find(site, ast.expr)
    if node is None:
        return "a call"
    if isinstance(statement := source.parent(node), ast.AugAssign):
        return code(statement)  # its right side stands for the operation
    return code(node.func if isinstance(node, ast.Call) else node)


def evidence(project: Project, conflict: Conflict) -> list[Note]:
    """Where the two sides meet, and where the other one went to its device."""
    meeting = Note(conflict.site, "it meets a value on the device here")
    return [meeting, *placement(project, conflict.placed)]


def placement(project: Project, site: Site | None) -> list[Note]:
    return [Note(site, _placement(project, site))] if site else []


def entry_point(within: Site, conflict: Conflict) -> Site:
    """The call in this piece of code that leads to the conflict."""
    real = (call for call in conflict.calls if call[1:3] != call[3:])  # a made-up call is empty
    return next((call for call in real if within.contains(call)), conflict.site)


def _placement(project: Project, site: Site) -> str:
    source = project.source(site.path)
    call = source.find(site, ast.Call)
    if call is None or not isinstance(call.func, ast.Attribute):
        return "the other side goes to the device here"
    if call.func.attr not in ("to", "cuda"):
        return "the other side is made on the device here"
    moved = call.func.value
    statement = source.parent(call)
    if isinstance(statement, ast.Assign) and isinstance(moved, ast.Call):
        moved = statement.targets[0]
    targets = [*call.args, *(k.value for k in call.keywords if k.arg == "device")]
    return f"{code(moved)} is moved to {code(targets[0]) if targets else 'the GPU'} here"
