"""Progress on a terminal: a bar for the analysis, and a line for each run."""

import shutil
import time
from collections.abc import Callable
from typing import TextIO

from devfix.report.terminal import printable

_DELAY = 1.0
_REDRAW_EVERY = 0.1
_WIDTH = 24


class ProgressBar:
    """It stays away from short checks. It needs no thread, since the analysis forks."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        self._is_wanted = stream.isatty()
        self._next_drawing = clock() + _DELAY
        self._drawn = 0

    def update(self, done: int, total: int) -> None:
        if done >= total:
            self.clear()  # so that whatever is printed next starts on a clean line
        elif self._is_wanted and self._clock() >= self._next_drawing:
            self._next_drawing = self._clock() + _REDRAW_EVERY
            bar = ("=" * (_WIDTH * done // total)).ljust(_WIDTH)
            line = f"[{bar}] {done}/{total} files"
            self._write("\r" + line.ljust(self._drawn))
            self._drawn = max(len(line), self._drawn)

    def clear(self) -> None:
        if self._drawn:
            self._write(f"\r{' ' * self._drawn}\r")
            self._drawn = 0

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


class RunLine:
    """Says which run is being made. Its status follows, and is wiped when the run ends."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._line = ""

    def write(self, text: str) -> None:
        self._line = (self._line + text).rpartition("\n")[2]
        self._show(text)

    def show_status(self, status: str) -> None:
        room = shutil.get_terminal_size().columns - len(self._line) - 1
        # A character that is not ASCII may be wider than one column.
        shown = printable(status).encode("ascii", "ignore").decode()[: max(room, 0)]
        self._show(f"{shown}\x1b[K" + "\b" * len(shown))

    def _show(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
