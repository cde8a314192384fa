"""What changed between two runs that both came to their end."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from devfix.verify.runner import Runner
from devfix.verify.runs import Device, Run
from devfix.verify.values import Comparison, compare_values
from devfix.verify.verdict import Kind, Problem

_MAX_NAMED = 4


@dataclass
class Drift:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def drift(runner: Runner, before: Run, after: Run) -> Drift:
    found = Drift(list(_model_problems(before, after)))
    comparison = _compare_steady_values(runner, before, after)
    if comparison.differences:
        first, more = comparison.differences[0], len(comparison.differences) - 1
        message = f"values changed on {after.device.phrase}: {first}"
        message += f" (and {more} more)" * bool(more)
        found.problems.append(Problem(Kind.VALUES_CHANGED, after.device, message))
    if comparison.unstable:
        found.warnings.append(
            "values that vary from run to run, as timings do, were not compared; some are in "
            + comparison.unstable[0]
        )
    return found


def _compare_steady_values(runner: Runner, before: Run, after: Run) -> Comparison:
    """A repeat costs a run, so each is made only while a difference stands."""

    def discounting(*runs: Run) -> Comparison:
        pairs = [(run, again) for run in runs for again in runner.repeats_of(run) if again.passed]
        return compare_values(before, after, pairs)

    def repeat(run: Run) -> None:
        if not runner.repeat(run, skew_clock=True).passed:  # the clock may have hit a deadline
            runner.repeat(run)

    if discounting(before).differences:
        repeat(before)
    if discounting(before).differences:
        repeat(after)
        if not discounting(before, after).differences:
            # The original agreed with itself. By chance, or has the edit brought the noise?
            repeat(before)
    return discounting(before)


def _model_problems(before: Run, after: Run) -> Iterator[Problem]:
    device, old, new = after.device, before.seen, after.seen
    if device is not Device.CPU:
        stranded = [what for what in old.on_gpu - new.on_gpu if what in new.on_cpu - old.on_cpu]
        is_native = bool(after.native and after.native.programs)
        is_all_there_is = not (old.on_gpu or old.on_cpu) or (is_native and not stranded)
        if is_all_there_is and old.used_gpu and not new.used_gpu:
            stranded = ["the whole program"]
        if stranded:
            message = f"on {device.phrase}, what ran on the GPU now stays on the CPU: "
            yield Problem(Kind.STAYS_ON_CPU, device, message + _some(stranded))
    for owner in sorted(old.state_keys.keys() & new.state_keys.keys()):
        had, has = old.state_keys[owner], new.state_keys[owner]
        if had != has:
            change = _gains(Counter(f"`{k}`" for k in had), Counter(f"`{k}`" for k in has))
            message = f"on {device.phrase}, the `state_dict` of `{owner}` {change}"
            yield Problem(Kind.KEYS_CHANGED, device, message)
    if old.trained != new.trained:
        change = _gains(old.trained, new.trained)
        message = f"on {device.phrase}, the set of trained parameters, by shape, {change}"
        yield Problem(Kind.TRAINING_CHANGED, device, message)


def _gains(old: Counter[str], new: Counter[str]) -> str:
    sides = (("gained", new - old), ("lost", old - new))
    return " and ".join(f"{verb} {_some(sorted(n.elements()))}" for verb, n in sides if n)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _MAX_NAMED
    return ", ".join(listed[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
