"""The program's own checks of devices, such as `assert x.device == y.device`, that a run failed."""

import ast
from collections.abc import Iterator, Sequence

from codemods.analysis.observed.calls import mix
from codemods.analysis.observed.record import Failure, SourceLine
from codemods.analysis.observed.state import ObservedRun
from codemods.flow.run import Call

_ASKS_FOR_A_DEVICE = ("device", "get_device", "is_cpu", "is_cuda")

Check = ast.Assert | ast.If


def failed_checks(
    run: ObservedRun, block: Sequence[ast.stmt]
) -> Iterator[tuple[ast.expr, tuple[Check, Failure]]]:
    """By their tests."""
    for check in (each for each in block if isinstance(each, Check)):
        branches = [check] if isinstance(check, ast.Assert) else [*check.body, *check.orelse]
        raising = [run.site(each) for each in branches if each is check or type(each) is ast.Raise]
        for failure in run.observed.failures if raising else ():
            line = SourceLine(failure.stack[0].path, failure.stack[0].line)
            if not failure.needs_cpu and any(map(line.is_in, raising)):
                yield check.test, (check, failure)


def compare_devices(run: ObservedRun, check: Check, failure: Failure) -> None:
    """What the check asks about must share a device, as the operands of an operation must."""
    reads = (each for each in ast.walk(check.test) if isinstance(each, ast.Attribute))
    operands = [run.evaluate(each.value) for each in reads if each.attr in _ASKS_FOR_A_DEVICE]
    if operands:
        whole = ast.copy_location(ast.Compare(check.test, [], []), check)
        mix(run, Call(whole, operands), operands, failure)
