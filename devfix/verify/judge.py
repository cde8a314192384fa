"""Judges one change, by running the project with and without it on the CPU and on CUDA."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from devfix.errors import CannotVerify
from devfix.simulator import FaultKind
from devfix.verify.behaviour import Drift, drift
from devfix.verify.change import Change, Line
from devfix.verify.faults import Signature, fault_problem, line_of, place_of
from devfix.verify.native import native_warnings, never_compiled, require_a_build, why_no_torch
from devfix.verify.runner import Runner
from devfix.verify.runs import Device, Run
from devfix.verify.trials import Trial
from devfix.verify.verdict import Kind, Problem, Row, UnrunLine, Verdict

_MAY_BE_ANNOUNCED = (Kind.VALUES_CHANGED, Kind.KEYS_CHANGED, Kind.TRAINING_CHANGED)

_Pair = tuple[Trial, Trial]  # before and after, on one device


@dataclass(frozen=True)
class UnsafePart:
    """The fixes in a change that said they would change behaviour."""

    reasons: tuple[str, ...]
    without: Callable[[], Change]  # the change with its safe fixes only


def judge(runner: Runner, change: Change, unsafe: UnsafePart | None = None) -> Verdict:
    """Raises `CannotVerify` if the command fails for a reason that lies neither in devices nor in
    the change."""
    removed = (each for each in change.edited_lines if each.is_removed)
    runner.watch_original(Line(each.line.path, n) for each in removed for n in each.evidence)
    _require_a_baseline(runner)
    pairs = _pairs(runner, change)
    edited_runs = [after.run for _, after in pairs]
    require_a_build(edited_runs, change.cpp_files)
    problems = [problem for pair in pairs for problem in _failures(*pair)]
    # Two runs that end at different points have nothing to compare.
    compared = [runs for pair in pairs if (runs := _comparable(*pair))]
    drifts = [drift(runner, *runs) for runs in compared]
    changes, expected = _once(drifts), []
    if unsafe and (announced := [each for each in changes if each.kind in _MAY_BE_ANNOUNCED]):
        safe_runs = (_comparable(*pair) for pair in _pairs(runner, unsafe.without()))
        by_safe = _once([drift(runner, *runs) for runs in safe_runs if runs])
        changes = [each for each in changes if each not in announced]
        changes += [each for each in by_safe if each.kind in _MAY_BE_ANNOUNCED]
        expected = [each for each in announced if each.kind not in {c.kind for c in changes}]
    warnings = [*_warnings(pairs), *(warning for each in drifts for warning in each.warnings)]
    warnings += native_warnings(edited_runs, change.cpp_files)
    return Verdict(
        options=runner.options,
        rows=tuple(Row(before.device, before.cell, after.cell) for before, after in pairs),
        problems=(*problems, *changes),
        expected=tuple(expected),
        unsafe_because=unsafe.reasons if unsafe else (),
        compared_on=tuple(after.device for _, after in compared),
        edited_lines=len(change.edited_lines),
        never_ran=tuple(_never_ran(pairs, change)),
        untraceable=tuple(change.untraceable),
        has_edits=bool(change.files),
        warnings=tuple(dict.fromkeys(warnings)),
        never_compiled=tuple(never_compiled(edited_runs, change.cpp_files)),
    )


def _pairs(runner: Runner, change: Change) -> list[_Pair]:
    devices = (Device.CPU, runner.cuda)
    return [(Trial(runner, Change(), each), Trial(runner, change, each)) for each in devices]


def _require_a_baseline(runner: Runner) -> None:
    cpu, cuda = (before for before, _ in _pairs(runner, Change()))
    for trial in (cpu, cuda):
        if trial.run.status is None or trial.furthest.status is None:
            raise CannotVerify(
                f"before any edit, the command does not finish on {trial.device.phrase} within "
                f"{runner.options.timeout:g} s. Raise --timeout, or shorten it with --max-steps",
                trial.run.tail,
            )
        if not trial.run.seen.has_torch:
            if reason := why_no_torch(trial.run):
                raise CannotVerify(reason, trial.run.tail)
            if not trial.run.passed:
                raise _not_about_devices(trial.furthest)
            raise CannotVerify(
                "the command passes without importing torch, so it shows nothing about devices "
                "(a Python started with -E, -I or -S cannot be observed)",
                trial.run.tail,
            )
    if cpu.fails_otherwise and cuda.fails_otherwise and not cuda.faults:
        raise _not_about_devices(cuda.furthest)


def _not_about_devices(run: Run) -> CannotVerify:
    return CannotVerify(
        f"before any edit, the command fails on {run.device.phrase}, and not over a device fault: "
        f"{run.cause}",
        run.tail,
    )


def _failures(before: Trial, after: Trial) -> Iterator[Problem]:
    if after.run.passed:
        return
    device = after.device
    earlier = [Signature.of(fault, before.change) for fault in before.faults]
    lacked_a_gpu = any(fault.kind is FaultKind.NO_SUCH_GPU for fault in before.faults)
    for fault in after.faults:
        is_new = not any(map(Signature.of(fault, after.change).follows_from, earlier))
        # A move that is added to a program which names its GPU fails without one too.
        is_like_old = not is_new or (fault.kind is FaultKind.NO_SUCH_GPU and lacked_a_gpu)
        if not (is_like_old and device is Device.CPU and after.runner.options.needs_gpu):
            yield fault_problem(fault, after.furthest, is_new=is_new)
    if after.has_unseen_fault:
        is_old = before.run.cause == after.run.cause
        kind = Kind.FAULT_REMAINS if is_old else Kind.NEW_FAULT
        yield _failure(kind, f"a device fault {'remains' if is_old else 'is new'}", after.run)
    elif after.fails_otherwise:
        # A real GPU may fail first over something that the simulator sails past.
        failed = (run for run in (before.furthest, before.run) if not run.passed)
        same = next((run for run in failed if _same_failure(run, after.furthest)), None)
        if same is None:
            what = "the run now fails" if before.run.passed else "the run fails in a new way"
            yield _failure(Kind.NEW_FAILURE, what, after.furthest)
        elif device is not Device.CPU:  # on the CPU alone, it is a program that demands a GPU
            raise _not_about_devices(same)


def _same_failure(before: Run, after: Run) -> bool:
    """Digits are left out: they may be a time, a process's id or a shifted line."""
    first, second = ([c for c in run.cause if not c.isdigit()] for run in (before, after))
    return first == second


def _failure(kind: Kind, what: str, run: Run) -> Problem:
    line = next(iter(run.traceback), None)
    message = f"{what} on {run.device.phrase}: {run.cause}"
    return Problem(kind, run.device, message, line and place_of(line, run.change))


def _comparable(before: Trial, after: Trial) -> tuple[Run, Run] | None:
    """Two runs that ought to compute the same.

    On CUDA, a run that goes past its faults shows what the program was meant to compute. On the
    CPU it does not, because it takes the branches that were written for a GPU.
    """
    if not after.change.files:
        return None
    first, second = before.furthest, after.furthest
    if before.device is Device.CPU:
        first, second = before.run, after.run
    elif first.device is not second.device:  # a real GPU cannot go past a fault
        first, second = (
            Trial(t.runner, t.change, Device.SIMULATED).furthest for t in (before, after)
        )
    elif _caught(first) - _caught(second) and not second.record.faults:
        # The original passed only because it swallowed a fault, and skipped some of its work.
        first = before.runner.run(before.change, before.device, keep_going=True)
    return (first, second) if first.passed and second.passed else None


def _caught(run: Run) -> set[Line]:
    """Where a run that passed had faults all the same."""
    faults = run.record.faults if run.passed and not run.keep_going else ()
    return {line_of(fault.stack[0]) for fault in faults if fault.stack}


def _once(drifts: Sequence[Drift]) -> list[Problem]:
    """What changed on both devices is told once."""
    kinds: dict[Kind, Device] = {}
    problems = (problem for each in drifts for problem in each.problems)
    return [each for each in problems if kinds.setdefault(each.kind, each.device) is each.device]


def _never_ran(pairs: Sequence[_Pair], change: Change) -> Iterator[UnrunLine]:
    for edited in change.edited_lines:
        trials = [before if edited.is_removed else after for before, after in pairs]
        ran = {
            line for trial in trials for line in trial.run.seen.lines | trial.furthest.seen.lines
        }
        if ran.isdisjoint((str(edited.line.path), number) for number in edited.evidence):
            place = place_of(edited.line, Change() if edited.is_removed else change)
            yield UnrunLine(place, edited.is_removed)


def _warnings(pairs: Sequence[_Pair]) -> Iterator[str]:
    (cpu_before, cpu), (_, cuda) = pairs
    runs = [trial.run for pair in pairs for trial in pair]
    for run in runs:
        yield from run.record.warnings
    if cuda.run.passed and not cuda.run.seen.used_gpu:
        yield f"the command never used the GPU, so its run on {cuda.device.phrase} shows little"
    if cpu.fails_otherwise and _same_failure(cpu_before.furthest, cpu.furthest):
        yield f"the program seems to demand a GPU; on the CPU it stops with {cpu.furthest.cause}"
    if cpu.faults and cpu_before.faults and cuda.run.passed and not cpu.runner.options.needs_gpu:
        yield "if the command is meant for a GPU only, say so with --needs-gpu"
    for line in sorted(_caught(cuda.run)):
        yield f"the program catches a device fault at {line.path.name}:{line.number}, and goes on"
    if cuda.runner.options.max_steps and not any(run.seen.cut_a_loader for run in runs):
        is_native = cuda.run.native and cuda.run.native.programs
        why = "it cuts only Python's loaders" if is_native else "the command used no DataLoader"
        yield f"--max-steps had no effect: {why}"
    if any(run.seen.lost_tracer for run in runs):
        yield "a coverage tool or a debugger took over tracing, so more lines may have run"
