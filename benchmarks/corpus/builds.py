"""A build is a frozen copy of devfix's packages, from a commit or from a folder."""

import compileall
import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus.errors import SetupError
from benchmarks.corpus.folders import read_folder, write_folder
from benchmarks.corpus.git import Files, has_commit, read_commit
from benchmarks.corpus.launcher import PACKAGES


@dataclass(frozen=True)
class Build:
    name: str  # as the user gave it
    digest: str  # of the code, so that a commit which leaves the code alone is not run again
    folder: Path


def digest(files: Files) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]


def freeze(name: str, repository: Path, store: Path) -> Build:
    """`name` is a folder, or else a commit of `repository`. Later edits do not reach the copy."""
    files = _files(name, repository)
    for package in PACKAGES:
        if f"{package}/__init__.py" not in files:
            raise SetupError(f"{name} is no build of devfix: it has no package `{package}`")
    key = digest(files)
    folder = store / key
    if not folder.exists():
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            draft = Path(scratch, key)
            write_folder(draft, files)
            compileall.compile_dir(draft, quiet=2)  # or the first run's time would include it
            if not folder.exists():  # another command may have been quicker
                draft.rename(folder)
    return Build(name, key, folder)


def _files(name: str, repository: Path) -> Files:
    if Path(name).is_dir():
        packages = (read_folder(Path(name), f"{package}/**/*") for package in PACKAGES)
        return {path: data for each in packages for path, data in each.items() if _is_source(path)}
    if not has_commit(repository, name):
        raise SetupError(f"{name} is neither a folder nor a commit of {repository}")
    files, absent = read_commit(repository, name, _is_source)
    if absent:
        raise SetupError(f"{repository} lacks {absent[0]} of {name}")
    return files


def _is_source(path: str) -> bool:
    parts = path.split("/")
    return parts[0] in PACKAGES and "__pycache__" not in parts
