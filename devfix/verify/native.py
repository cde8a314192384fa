"""What a run shows of C++ code, whose lines cannot be traced."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from devfix.errors import CannotVerify
from devfix.verify.runs import Run

_UNSEEN = "a program that links libtorch statically, or is started without LD_PRELOAD, is not seen"


def why_no_torch(run: Run) -> str | None:
    """For a project with C++ in it, whose command showed no sign of torch."""
    if run.native is None or not run.native.expects_a_program:
        return None
    if run.native.unavailable:
        return run.native.unavailable if run.passed else f"{run.native.unavailable} ({run.cause})"
    if not run.passed:
        return None
    return (
        "the command passes without loading libtorch or importing torch, so it shows nothing "
        f"about devices ({_UNSEEN})"
    )


def require_a_build(runs: Sequence[Run], edited: Sequence[Path]) -> None:
    """Raises `CannotVerify` where the runs would be those of another version of the program."""
    for run in runs if edited else ():
        if run.native is None:
            continue
        may_have_run = run.native.expects_a_program and not run.native.unread.issuperset(edited)
        if run.native.unavailable and may_have_run:
            raise CannotVerify(run.native.unavailable)
        if stale := next((each for each in run.native.programs if not each.is_fresh), None):
            raise CannotVerify(
                f"the command runs {os.path.relpath(stale.path)} without building it, so it cannot "
                "show an edit to C++. Have it build the program in a folder inside the project, as "
                'in --run "cmake -B build && cmake --build build && build/app"'
            )


def never_compiled(runs: Sequence[Run], edited: Sequence[Path]) -> list[Path]:
    return [path for path in edited if all(r.native and path in r.native.unread for r in runs)]


def native_warnings(runs: Sequence[Run], edited: Sequence[Path]) -> Iterator[str]:
    seen = (run.native and run.native.programs for run in runs)
    if edited and all(run.passed for run in runs) and not any(seen):
        lacks = (run.native.unavailable for run in runs if run.native and run.native.unavailable)
        why = next(lacks, _UNSEEN)
        yield f"no libtorch program was seen, so the C++ code was not checked for devices ({why})"
    if any(fault.is_native and not fault.stack for run in runs for fault in run.record.faults):
        yield "to see the lines of faults in C++, build with -g and have addr2line on PATH"
