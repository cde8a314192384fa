"""How one version of the project fares on one device, and whether devices are to blame."""

import re
from dataclasses import dataclass
from functools import cached_property

from devfix.simulator import Fault
from devfix.verify.change import Change
from devfix.verify.faults import distinct
from devfix.verify.runner import Runner
from devfix.verify.runs import Device, Run
from devfix.verify.verdict import Cell

# A real GPU records nothing, and may refuse what the simulator allows.
_DEVICE_ERROR = re.compile(
    r"on the same device|same device as|convert cuda:\d+ device type|invalid device ordinal"
    r"|Input type \(.*\) and (weight|bias) type \(.*cuda|Input type \(.*cuda.*\) and"
    r"|device type for generator|should be a 1D CPU|not at the same device"
)


@dataclass(frozen=True)
class Trial:
    runner: Runner
    change: Change
    device: Device

    @cached_property
    def run(self) -> Run:
        return self.runner.run(self.change, self.device)

    @cached_property
    def furthest(self) -> Run:
        """The run with device faults out of its way."""
        run = self.run
        saw_all = self.device is Device.SIMULATED and not run.record.faults
        never_started = run.build_error is not None and not run.seen.has_torch
        if run.passed or run.status is None or saw_all or never_started:
            return run
        onward = self.runner.run(self.change, self.device, keep_going=True)
        got_further = onward.passed or onward.cause != run.cause
        return onward if onward.record.faults and got_further else run

    @cached_property
    def faults(self) -> list[Fault]:
        """Those that make it fail, and all that lie beyond them."""
        return distinct(self.furthest.record.faults) if self.furthest.keep_going else []

    @property
    def has_unseen_fault(self) -> bool:
        """Whether a real GPU reports a device fault that the simulator does not find."""
        is_candidate = self.device is Device.REAL and not (self.run.passed or self.faults)
        return is_candidate and _DEVICE_ERROR.search(self.run.cause) is not None

    @property
    def fails_otherwise(self) -> bool:
        """Whether it would fail even without its device faults."""
        return not self.furthest.passed and not self.has_unseen_fault

    @property
    def cell(self) -> Cell:
        count = len(self.faults)
        if self.run.passed:
            return Cell(True, "passes", None, 0)
        if count:
            summary = f"fails: {count} device fault{'s' * (count != 1)}"
        elif self.run.build_error and self.run.cause.startswith(self.run.build_error[:80]):
            summary = "fails to build"
        elif error := re.match(r"(?:[\w.]|::)+(?=:|$)", self.run.cause):
            summary = f"fails: {error[0]}"
        else:
            summary = "times out" if self.run.status is None else f"fails: exit {self.run.status}"
        return Cell(False, summary, self.run.cause, count)
