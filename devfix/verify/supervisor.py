"""Runs one shell command, and leaves none of its processes behind.

    python supervisor.py COMMAND [SCRATCH ROOT...]

It is a process of its own so that it can adopt orphans, and outlive a devfix that is killed: it
ends the run when its stdin closes. With ROOTs, whatever the run writes there goes to
SCRATCH/N/upper, and SCRATCH/N/root is a link to the folder that it stands for.
"""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator

NO_SHIELD = 125
PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_PRIVATE = 0x4000, 0x40000
OCTAL = re.compile(rb"\\([0-7]{3})")


def libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def shield(scratch: str, roots: list[str]) -> None:
    """Lay a throwaway overlay on each root, in a mount namespace that only this run sees."""
    user, group = os.getuid(), os.getgid()
    options = b""
    try:
        libc("unshare", CLONE_NEWNS)
    except OSError:
        libc("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        options = b",userxattr"
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
                file.write(text)
    libc("mount", None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
    # An overlay hides the volumes that are mounted below it, so each gets one of its own.
    places = {*roots, *(p for p in mount_points() if any(p.startswith(f"{r}/") for r in roots))}
    lowers = {root: os.open(root, os.O_RDONLY | os.O_DIRECTORY) for root in sorted(places)}
    for number, (root, lower) in enumerate(lowers.items()):
        upper, work, link = (f"{scratch}/{number}/{name}" for name in ("upper", "work", "root"))
        os.makedirs(upper)
        os.makedirs(work)
        os.symlink(root, link)
        # Descriptors stand for the paths, which may hold the commas and colons of this syntax.
        folders = (lower, os.open(upper, os.O_RDONLY), os.open(work, os.O_RDONLY))
        layers = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d"
        target, flags = os.fsencode(root), ctypes.c_ulong(0)
        libc("mount", b"overlay", target, b"overlay", flags, layers % folders + options)


def mount_points() -> Iterator[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        for row in table:
            yield os.fsdecode(OCTAL.sub(lambda code: bytes([int(code[1], 8)]), row.split()[4]))


def parents() -> Iterator[tuple[int, int]]:
    """Each process, and its parent."""
    if sys.platform != "linux":
        table = subprocess.run(["ps", "-axo", "pid=,ppid="], capture_output=True, check=False)
        yield from ((int(a), int(b)) for a, b in map(bytes.split, table.stdout.splitlines()))
    else:
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                yield int(name), int(file.read().rpartition(b")")[2].split()[1])


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for process, parent in parents():
        children.setdefault(parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
    return found


def kill_all(group: int) -> None:
    for target in (-group, *descendants()):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def main(command: str, *shielded: str) -> int:
    if sys.platform == "linux":
        libc("prctl", PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if shielded:
        try:
            shield(shielded[0], list(shielded[1:]))
        except OSError as error:
            print(f"devfix: cannot shield the project: {error}", file=sys.stderr)
            return NO_SHIELD
    shell = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, process_group=0)

    def end_when_stdin_closes() -> None:
        os.read(0, 1)
        kill_all(shell.pid)

    threading.Thread(target=end_when_stdin_closes, daemon=True).start()
    status = shell.wait()
    # A dying process may just have started another, which then becomes a child of this one.
    with contextlib.suppress(ChildProcessError):
        while True:
            kill_all(shell.pid)
            os.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
