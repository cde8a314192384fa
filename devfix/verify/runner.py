"""Runs the command on versions of the project, each in a fresh copy, and remembers the runs."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from devfix.errors import CannotVerify
from devfix.observer import Watch, read_observations
from devfix.simulator import Settings, read_record, simulated_environment
from devfix.simulator.bootstrap import WATCH_VARIABLE
from devfix.simulator.environment import startup_environment
from devfix.simulator.standin import Session, StandinError
from devfix.verify.change import Change, Line
from devfix.verify.mirror import Mirror, remove_tree
from devfix.verify.reads import unopened
from devfix.verify.runs import Device, Native, Run, RunOptions
from devfix.workspace import Workspace

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/nvgpu", "/dev/dxg", "/dev/kfd")
_MAX_OUTPUT_BYTES = 8 << 20
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.M)

_Key = tuple[Change, Device, bool]  # and whether it keeps going
_Wait = Callable[[subprocess.Popen[bytes], float], int | None]  # None after the time-out


class Runner:
    """A context manager: its copies last until it exits."""

    def __init__(self, workspaces: Sequence[Workspace], options: RunOptions) -> None:
        if os.name != "posix":
            raise CannotVerify("--run needs Linux or macOS; on Windows, use WSL")
        self.options = options
        self._workspaces = workspaces
        self._progress = options.progress or (lambda text: None)
        self._runs: dict[_Key, Run] = {}
        self._repeats: dict[_Key, list[Run]] = {}
        self._inspections: dict[Change, Run] = {}
        self._versions = {Change(): 0}
        self._original_lines: set[Line] = set()

    def __enter__(self) -> Self:
        self._scratch = Path(tempfile.mkdtemp(prefix="devfix-")).resolve()
        # A cancelled CI job or a closed terminal must not leave the copy behind.
        is_main = threading.current_thread() is threading.main_thread()
        endings = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
        self._caught = [each for each in endings if signal.getsignal(each) == signal.SIG_DFL]
        for each in self._caught:
            signal.signal(each, lambda number, _: sys.exit(128 + number))
        return self

    def __exit__(self, *_: object) -> None:
        remove_tree(self._scratch)
        for each in self._caught:
            signal.signal(each, signal.SIG_DFL)

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self._scratch / "copy", self._workspaces)

    @property
    def roots(self) -> list[Path]:
        return self._mirror.roots

    @cached_property
    def cuda(self) -> Device:
        """Only the command's own torch knows whether it has a GPU, so a short run asks it."""
        wanted = self.options.cuda
        if wanted is Device.SIMULATED or not (wanted or any(map(os.path.exists, _GPU_DRIVERS))):
            return Device.SIMULATED
        self._progress("Looking for a real GPU ... ")
        probe = self._execute(Change(), Device.REAL, probe=True)
        self._progress("found\n" if probe.seen.has_gpu else "none\n")
        if wanted and probe.seen.has_torch and not probe.seen.has_gpu:
            raise CannotVerify("--cuda real: the command's torch finds no GPU")
        return wanted or (Device.REAL if probe.seen.has_gpu else Device.SIMULATED)

    def watch_original(self, lines: Iterable[Line]) -> None:
        """Have the runs of the unchanged project report these lines, even if that repeats them."""
        if new := set(lines) - self._original_lines:
            self._original_lines |= new
            self._runs = {key: run for key, run in self._runs.items() if run.change.files}

    def run(self, change: Change, device: Device, *, keep_going: bool = False) -> Run:
        """Only the simulator can keep going, so it then stands in for a real GPU."""
        if keep_going and device is Device.REAL:
            device = Device.SIMULATED
        key = (change, device, keep_going)
        if key not in self._runs:
            self._runs[key] = self._announce(key)
        return self._runs[key]

    def inspect(self, change: Change) -> Run:
        """A simulated run that goes past faults, and notes the value of each expression."""
        if change not in self._inspections:
            key = (change, Device.SIMULATED, True)
            self._inspections[change] = self._announce(key, inspects=True)
        return self._inspections[change]

    def repeat(self, run: Run, *, skew_clock: bool = False) -> Run:
        """Always a new run, so that it also shows what depends on the time of day."""
        key = (run.change, run.device, run.keep_going)
        again = self._announce(key, is_repeat=True, skew_clock=skew_clock)
        self._repeats.setdefault(key, []).append(again)
        return again

    def repeats_of(self, run: Run) -> list[Run]:
        return list(self._repeats.get((run.change, run.device, run.keep_going), ()))

    def _announce(
        self,
        key: _Key,
        *,
        is_repeat: bool = False,
        skew_clock: bool = False,
        inspects: bool = False,
    ) -> Run:
        change, device, keep_going = key
        number = self._versions.setdefault(change, len(self._versions))
        code = {0: "the original code", 1: "the edited code"}.get(number)
        details = ", going past faults" * keep_going + " and noting values" * inspects
        details += ", again" * is_repeat
        self._progress(
            f"Running {code or f'version {number} of the edits'} on {device.phrase}{details} ... "
        )
        started = time.monotonic()
        run = self._execute(
            change, device, keep_going=keep_going, skew_clock=skew_clock, inspects=inspects
        )
        ending = "ran to the end" if keep_going else "passed"
        if not run.passed:
            ending = "timed out" if run.status is None else "failed"
        self._progress(f"{ending} ({time.monotonic() - started:.1f} s)\n")
        return run

    @cached_property
    def _is_shielded(self) -> bool:
        if can_shield(self._scratch / "trial", self.roots):
            return True
        if self._mirror.links_to_project_files:
            self._progress(
                "warning: data is linked into the copy, and this system cannot shield "
                "it from native code or shell commands; Python and torch writes are safe\n"
            )
        return False

    def _execute(
        self,
        change: Change,
        device: Device,
        *,
        keep_going: bool = False,
        skew_clock: bool = False,
        inspects: bool = False,
        probe: bool = False,
    ) -> Run:
        mirror, folder = self._mirror, self._scratch / "run"
        try:
            remove_tree(folder)
            (folder / "journal").mkdir(parents=True)
            mirror.build(change)
        except OSError as error:
            raise CannotVerify(f"cannot copy the project: {error}") from None
        watch = Watch(
            journal=str(folder / "journal"),
            mirror=str(mirror.folder),
            roots=list(map(str, self.roots)),
            lines=self._watched(change),
            max_steps=self.options.max_steps,
            shielded=self._is_shielded,
            skew_clock=skew_clock,
            inspects=inspects,
            probe=probe,
        )
        watch.save(str(folder / "watch.json"))
        settings = _settings(device, keep_going)
        environment, native = self._environment(folder, settings), None
        if mirror.has_cpp:
            status, native = self._supervise_native(folder, environment, settings, change, probe)
        else:
            status = self._supervise(folder, environment, _wait)
        if not self._is_shielded:
            mirror.check_linked_files()
        for file in (folder / "record").glob("*.jsonl"):
            file.write_text(mirror.restored(file.read_text("utf-8")), "utf-8")
        stdout, stderr = (_read(folder / name) for name in ("stdout", "stderr"))
        frames = _FRAME.findall(stderr.rpartition("Traceback (most recent call last)")[2])[::-1]
        own = [Line(Path(mirror.restored(p)), int(n)) for p, n in frames if watch.is_program(p)]
        stdout, stderr = mirror.restored(stdout), mirror.restored(stderr)
        record, seen = read_record(folder / "record"), read_observations(folder / "journal")
        seen.logged = list(map(mirror.restored, seen.logged))
        seen.uncaught = list(map(mirror.restored, seen.uncaught))
        written = mirror.written_texts()
        return Run(
            change, device, keep_going, status, stdout, stderr, own, written, record, seen, native
        )

    def _watched(self, change: Change) -> dict[str, list[int]]:
        added = (each for each in change.edited_lines if not each.is_removed)
        lines = {Line(each.line.path, number) for each in added for number in each.evidence}
        watched: dict[str, list[int]] = {}
        for line in lines if change.files else self._original_lines:
            watched.setdefault(str(line.path), []).append(line.number)
        return watched

    def _environment(self, folder: Path, settings: Settings | None) -> dict[str, str]:
        base = {
            "PYTHONHASHSEED": "0",
            "MPLBACKEND": "Agg",  # a window would wait for ever
            **(os.environ if self.options.environment is None else self.options.environment),
            "PWD": str(self._mirror.copy_of(Path.cwd())),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "TORCH_COMPILE_DISABLE": "1",  # compiled code would skip the watched lines
            WATCH_VARIABLE: str(folder / "watch.json"),
        }
        if settings is None:
            return startup_environment(folder / "record", base)
        return simulated_environment(settings, folder / "record", base)

    def _supervise_native(
        self,
        folder: Path,
        environment: dict[str, str],
        settings: Settings | None,
        change: Change,
        probe: bool,
    ) -> tuple[int | None, Native]:
        def announce(news: str) -> None:
            self._progress(f"{news} ... ")

        mirror = self._mirror
        session = Session(
            folder, settings, environment, watches=True, probes=probe, announce=announce
        )
        with session, unopened({path: mirror.copy_of(path) for path in change.cpp_files}) as unread:
            status = self._supervise(folder, session.environment, session.wait)
        try:
            session.write_record(folder / "record")
        except StandinError as error:
            self._progress("stopped\n")
            raise CannotVerify(mirror.restored(str(error)), error.output) from None
        session.write_journal(folder / "journal")
        programs = (replace(p, path=Path(mirror.restored(str(p.path)))) for p in session.programs)
        unavailable = str(session.unavailable) if session.unavailable else None
        return status, Native(
            tuple(programs), frozenset(unread), unavailable, mirror.has_cpp_program
        )

    def _supervise(self, folder: Path, environment: dict[str, str], wait: _Wait) -> int | None:
        shield = [folder / "shield", *self.roots] if self._is_shielded else []
        with (
            open(folder / "stdout", "wb") as stdout,
            open(folder / "stderr", "wb") as stderr,
            subprocess.Popen(
                _supervised(self._mirror.redirected(self.options.command), shield),
                cwd=environment["PWD"],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            ) as supervisor,
        ):
            assert supervisor.stdin is not None
            try:
                return wait(supervisor, self.options.timeout)
            finally:
                supervisor.stdin.close()
                supervisor.wait()


def _settings(device: Device, keep_going: bool) -> Settings | None:
    """None for a real GPU."""
    if device is Device.REAL:
        return None
    return replace(Settings(gpus=0) if device is Device.CPU else Settings(), keep_going=keep_going)


def _wait(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None


def can_shield(scratch: Path, roots: Sequence[Path]) -> bool:
    """It takes Linux, and the right to make a mount namespace, which containers often lack."""
    if sys.platform != "linux" or any(scratch.is_relative_to(root) for root in roots):
        return False
    with subprocess.Popen(
        _supervised("exit 0", [scratch, *roots]), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as trial:
        return trial.wait() == 0


def _supervised(command: str, shield: Sequence[Path]) -> list[str | Path]:
    # -E keeps the simulator and the observer out of the supervisor itself.
    return [sys.executable, "-E", "-P", _SUPERVISOR, command, *shield]


def _read(path: Path) -> str:
    """Of a very long output, the end: it holds the results or the error."""
    with path.open("rb") as file:
        if path.stat().st_size > _MAX_OUTPUT_BYTES:
            file.seek(-_MAX_OUTPUT_BYTES, os.SEEK_END)
            file.readline()
        return file.read().decode(errors="replace")
