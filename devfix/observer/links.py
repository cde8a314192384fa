"""The mirror's links to the user's files, and how to replace one before it is written through.

An entry of the mirror that is not copied is a link to the same path outside it. The user's own
links lead to the mirror's entries for their targets.
"""

import contextlib
import errno
import os
from collections.abc import Callable
from typing import Any

MAX_LINKS = 40  # as in Linux

real_path = os.path.realpath  # the program gets `resolving_in` under that name


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def resolving_in(mirror: str) -> Callable[..., Any]:
    """A `realpath` that does not lead out of the mirror, so that a write to its result is seen."""

    def realpath(path: Any, *args: Any, **kwargs: Any) -> Any:
        real = real_path(path, *args, **kwargs)
        text = os.fsdecode(real)
        if is_inside(text, mirror) or not is_inside(os.fsdecode(os.path.abspath(path)), mirror):
            return real
        return os.fsencode(mirror + text) if isinstance(real, bytes) else mirror + text

    return realpath


def unfold(link: str, mirror: str) -> None:
    """Replace a link to a folder by a folder of links to its entries."""
    target, staged = real_path(link), f"{link}.devfix-{os.getpid()}"
    os.mkdir(staged)
    with contextlib.suppress(PermissionError):  # a folder that may be crossed, but not listed
        for entry in os.scandir(target):
            leads_to = mirror + real_path(entry.path) if entry.is_symlink() else entry.path
            os.symlink(leads_to, os.path.join(staged, entry.name))
    try:
        os.unlink(link)
        os.rename(staged, link)
    except OSError:
        if os.path.islink(link):  # otherwise another process of the run came first
            raise


def reach(path: str, mirror: str, links: int = MAX_LINKS) -> str:
    """Unfold the linked folders on the way to `path`, and return where its entry then lies."""
    *folders, name = (path if os.path.isabs(path) else os.path.join(os.getcwd(), path)).split("/")
    current = "/"
    for folder in folders:
        current = follow(os.path.normpath(os.path.join(current, folder)), mirror, links)
    return os.path.normpath(os.path.join(current, name))


def follow(entry: str, mirror: str, links: int = MAX_LINKS) -> str:
    """Where an entry leads without leaving the mirror. A linked folder is unfolded."""
    if not os.path.islink(entry):
        return entry
    if not is_inside(entry, mirror):
        return real_path(entry)
    if not links:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), entry)
    target = os.path.join(os.path.dirname(entry), os.readlink(entry))
    if not is_inside(target, mirror):
        target = mirror + real_path(target)
        if target == entry:
            if os.path.isdir(entry):
                unfold(entry, mirror)
            return entry
        # The run made this link. Both of the file's names must lead to what is written.
        staged = f"{entry}.devfix-{os.getpid()}"
        os.symlink(target, staged)
        os.replace(staged, entry)
    return follow(reach(target, mirror, links - 1), mirror, links - 1)


def detach(path: str, mirror: str, *, keep_contents: bool) -> str:
    """Give the mirror its own file at `path`, and return the real path that a write will reach."""
    entry = follow(reach(path, mirror), mirror)
    if os.path.islink(entry) and os.path.isfile(entry):
        import shutil

        staged = f"{entry}.devfix-{os.getpid()}"
        shutil.copyfile(entry if keep_contents else os.devnull, staged)
        shutil.copymode(entry, staged)
        os.replace(staged, entry)
    elif os.path.islink(entry) and not os.path.exists(entry):
        os.unlink(entry)
    return real_path(entry)
