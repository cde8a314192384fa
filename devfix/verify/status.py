"""Says, while a run lasts, how long it has taken and what it last printed."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from devfix.verify.printing import without_colour

_SECONDS = 1.0
_TAIL_BYTES = 1024


@contextlib.contextmanager
def showing_status(show: Callable[[str], None] | None, *outputs: Path) -> Iterator[None]:
    if show is None:
        yield
        return
    started, has_ended = time.monotonic(), threading.Event()

    def keep_showing() -> None:
        while not has_ended.wait(_SECONDS):
            show(f"{time.monotonic() - started:.0f} s  {_last_line(outputs)}".rstrip())

    thread = threading.Thread(target=keep_showing)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        show("")


def _last_line(outputs: tuple[Path, ...]) -> str:
    used = [path for path in outputs if path.exists() and path.stat().st_size]
    if not used:
        return ""
    with max(used, key=os.path.getmtime).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = without_colour(file.read().decode(errors="replace"))
    return re.split(r"[\r\n]", tail.strip())[-1].strip()
