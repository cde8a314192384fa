"""One run of a command whose libtorch programs get the stand-in."""

import contextlib
import math
import os
import select
import socket
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Self

from devfix.observer.journal import Journal
from devfix.simulator import Settings
from devfix.simulator.record import write_fault, write_torch_version, write_warning
from devfix.simulator.standin.building import Builder
from devfix.simulator.standin.errors import StandinError
from devfix.simulator.standin.events import faults_in, read_events
from devfix.simulator.standin.libtorch import TESTED_RELEASES, Libtorch

_FOLDER_VARIABLE = "DEVFIX_STANDIN"
_REAL_GPU = -1
_NO_SEED = -1
_POLL_SECONDS = 0.02
_QUESTION_SECONDS = 10


@dataclass(frozen=True)
class Program:
    """A process that loaded libtorch."""

    path: Path
    is_fresh: bool
    """Whether the run wrote it, or one of its shared libraries."""


class Session:
    """A context manager. Where the loader cannot be built, the command runs without it."""

    def __init__(
        self,
        folder: Path,
        settings: Settings | None,
        base: Mapping[str, str],
        *,
        watches: bool = False,
        probes: bool = False,
        announce: Callable[[str], None] = lambda text: None,
    ) -> None:
        """Without `settings` the GPU is real. A watched program is also seeded."""
        self.environment = dict(base)
        self.programs: list[Program] = []
        self.unavailable: StandinError | None = None
        """Why no libtorch program would be noticed. Other commands need not care."""

        self._folder = folder.resolve() / "standin"
        self._settings, self._watches, self._probes = settings, watches, probes
        self._base, self._announce = base, announce
        self._libraries: dict[Path, tuple[Libtorch, Path]] = {}
        self._failure: StandinError | None = None
        self._listener: socket.socket | None = None

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True)
        try:
            self._builder = Builder(self._base)
            self._preload(self._builder.loader())
        except StandinError as error:
            self.unavailable = error
            return self
        self._listener = _listen(self._folder)
        self._started_ns = self._folder.stat().st_mtime_ns  # files have a clock of their own
        return self

    def __exit__(self, *_: object) -> None:
        if self._listener:
            self._listener.close()

    def _preload(self, loader: Path) -> None:
        link = self._folder / loader.name
        link.symlink_to(loader)
        # LD_PRELOAD cannot quote its separators.
        usable = next((each for each in (loader, link) if {" ", ":"}.isdisjoint(str(each))), None)
        if usable is None:
            raise StandinError(
                "the stand-in CUDA library needs an XDG_CACHE_HOME without spaces or colons"
            )
        for name, added in (
            ("LD_PRELOAD", str(usable)),
            ("ASAN_OPTIONS", "verify_asan_link_order=0"),  # or it refuses any preloaded library
        ):
            self.environment[name] = ":".join(filter(None, (self._base.get(name), added)))
        self.environment[_FOLDER_VARIABLE] = str(self._folder)

    def wait(self, process: subprocess.Popen[bytes], timeout: float = math.inf) -> int | None:
        """Serve its programs until it ends. None after `timeout`, in which no build counts."""
        listeners = [self._listener] if self._listener else []
        deadline = monotonic() + timeout
        while process.poll() is None:
            if monotonic() > deadline:
                return None
            for listener in select.select(listeners, [], [], _POLL_SECONDS)[0]:
                started = monotonic()
                with listener.accept()[0] as line, contextlib.suppress(OSError, ValueError):
                    self._answer(line)  # it fails if the program has been killed
                deadline += monotonic() - started
        return process.returncode

    def _answer(self, line: socket.socket) -> None:
        line.settimeout(_QUESTION_SECONDS)
        with line.makefile("rb") as question:
            library, program, written_ns, _ = map(os.fsdecode, question.read().split(b"\0"))
        seed = len(self.programs) if self._watches else _NO_SEED
        self.programs.append(Program(Path(program), int(written_ns) >= self._started_ns))
        if self._failure:
            return
        try:
            standin = self._standin(Path(library))
        except StandinError as error:
            self._failure = error
            return
        gpus = self._settings.gpus if self._settings else _REAL_GPU
        keep_going = bool(self._settings and self._settings.keep_going)
        line.sendall(os.fsencode(f"{standin}\0{gpus} {keep_going:d} {seed} {self._probes:d}\0"))

    def _standin(self, library: Path) -> Path:
        if library not in self._libraries:
            libtorch = Libtorch.around(library)
            news = f"compiling the stand-in CUDA library for {libtorch.name} (first use only)"
            standin = self._builder.standin(libtorch, lambda: self._announce(news))
            self._libraries[library] = libtorch, standin
        return self._libraries[library][1]

    def write_record(self, folder: Path) -> None:
        """For `read_record`. Raises `StandinError` if a program did not get the stand-in."""
        if self._failure:
            raise self._failure
        if (failure := self._folder / "failure").exists():
            reason = failure.read_text("utf-8", "replace").partition("\n")[0]
            raise StandinError(f"the stand-in CUDA library cannot start: {reason}")
        libraries = [libtorch for libtorch, _ in self._libraries.values()]
        for libtorch in libraries if self._settings else ():
            write_torch_version(folder, ".".join(map(str, libtorch.version)))
            if not libtorch.is_tested:
                write_warning(
                    folder,
                    f"the stand-in CUDA library is untested on {libtorch.name}, so it may miss a "
                    f"fault or report a false one (tested: {', '.join(TESTED_RELEASES)})",
                )
        for fault in faults_in(list(read_events(self._folder / "events.jsonl")), libraries):
            write_fault(folder, fault)

    def write_journal(self, folder: Path) -> None:
        """For `read_observations`."""
        journal = Journal(str(folder))
        for topic, *values in read_events(self._folder / "events.jsonl"):
            if topic != "fault":
                journal.write(topic, *values)


def _listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    directory = os.open(folder, os.O_RDONLY)
    try:  # the folder's own path may be too long for an address
        listener.bind(f"/proc/self/fd/{directory}/socket")
    finally:
        os.close(directory)
    listener.listen()
    return listener
