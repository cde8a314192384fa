"""The C++ rules, and running them on each file."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from codemods.findings import Category, Finding
from codemods.flow.waypoints import Note
from codemods.libtorch import manuals
from codemods.libtorch.analysis.program import Program
from codemods.libtorch.reading.includes import Includes
from codemods.libtorch.rules import (
    discarded_move,
    tensor_on_cpu,
    unregistered_submodule,
    unregistered_tensor,
)
from codemods.libtorch.rules.support.context import Context
from codemods.source import Project
from codemods.source.errors import failure_of

_CHECKS = {
    manuals.DISCARDED_MOVE: discarded_move.check,
    manuals.UNREGISTERED_SUBMODULE: unregistered_submodule.check,
    manuals.UNREGISTERED_TENSOR: unregistered_tensor.check,
    manuals.TENSOR_ON_CPU: tensor_on_cpu.check,
}


def run_rules(
    project: Project,
    includes: Includes,
    paths: Iterable[str],
    may_include: Callable[[str, Iterable[Category]], bool],
) -> tuple[list[Finding], dict[str, str], set[Note]]:
    """The findings, the files that could not be checked, and the code that was skipped."""
    program = Program(project, includes)
    found: dict[object, Finding] = {}  # a class is met in its header and in its source
    errors: dict[str, str] = {}
    skipped: set[Note] = set()
    for file in filter(None, map(program.names.file, paths)):
        context = Context(program, file, skipped)
        for manual, check in _CHECKS.items():
            is_selected = may_include(manual.name, manual.categories)
            try:
                for finding in check(context) if is_selected else ():
                    key = manual.name, finding.site, finding.subject
                    found.setdefault(key, replace(finding, rule=manual.name))
            except RecursionError:
                errors[file.path] = "nested too deeply"
            except Exception as error:
                errors[file.path] = failure_of(error, manual.name)
    return list(found.values()), errors | program.names.errors, skipped
