"""Notices which of some files a run opens: a C++ file that nothing opened was not compiled."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

_IN_OPEN = 0x20
_IN_ONESHOT = 0x8000_0000
_EVENT = struct.Struct("iIII")  # for a file, which has no name in it


@contextlib.contextmanager
def unopened(copies: Mapping[Path, Path]) -> Iterator[set[Path]]:
    """The set is filled on leaving. It stays empty where the system cannot tell."""
    found: set[Path] = set()
    libc = ctypes.CDLL(None) if copies and sys.platform == "linux" else None
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if libc else -1
    if libc is None or queue < 0:
        yield found
        return
    try:
        mask = ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT)
        watches = {
            libc.inotify_add_watch(queue, os.fsencode(copy), mask): path
            for path, copy in copies.items()
        }
        yield found
        with contextlib.suppress(BlockingIOError):
            while True:
                for watch, happened, *_ in _EVENT.iter_unpack(os.read(queue, 256 * _EVENT.size)):
                    if happened & _IN_OPEN:
                        watches.pop(watch, None)
        found.update(path for watch, path in watches.items() if watch >= 0)
    finally:
        os.close(queue)
