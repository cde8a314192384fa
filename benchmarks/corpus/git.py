"""Calls git, and reads files out of a repository without a checkout."""

import io
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpus.errors import SetupError

Files = dict[str, bytes]  # by path from the top, with forward slashes


def git(repository: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """`repository` is a git directory or a work tree. Folders above it are never searched."""
    git_dir = repository / ".git" if (repository / ".git").exists() else repository
    command = ["git", f"--git-dir={git_dir}", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise SetupError(f"{repository}: git {' '.join(arguments)}: {cause}")
    return done.stdout


def has_commit(repository: Path, commit: str) -> bool:
    try:
        git(repository, "cat-file", "-e", f"{commit}^{{commit}}")
    except SetupError:
        return False
    return True


def read_commit(
    repository: Path, commit: str, is_wanted: Callable[[str], bool]
) -> tuple[Files, list[str]]:
    """The plain files, and the paths of those whose contents the repository lacks."""
    blobs = {}
    for entry in git(repository, "ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
        info, name = entry.split(b"\t", 1)
        mode, _, blob = info.split()
        if mode.startswith(b"100") and is_wanted(path := os.fsdecode(name)):
            blobs[path] = blob + b"\n"
    stream = io.BytesIO(git(repository, "cat-file", "--batch", stdin=b"".join(blobs.values())))
    files, absent = {}, []
    for path in blobs:
        size = stream.readline().split()[-1]
        if size == b"missing":
            absent.append(path)
        else:
            files[path] = stream.read(int(size) + 1)[:-1]
    return files, absent
