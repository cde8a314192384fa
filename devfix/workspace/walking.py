"""List the files of a folder, without those that git ignores or that belong to an environment.

Paths are absolute strings: `pathlib` would take most of the time on a large project.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from codemods.source.languages import CODE_SUFFIXES
from devfix.workspace.patterns import Patterns

SKIPPED_FOLDERS = frozenset(
    {"__pycache__", "__pypackages__", "dist-packages", "node_modules", "site-packages"}
)
# Configuration is only searched for the names of classes and attributes.
_SUFFIXES = (*CODE_SUFFIXES, ".yaml", ".yml", ".gin")
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
# Projects often unpack libtorch beside their code.
_LIBTORCH_HEADERS = frozenset({"ATen", "c10", "torch"})


def repository_of(path: Path) -> Path | None:
    return next((p for p in (path, *path.parents) if os.path.exists(p / ".git")), None)


def walk(top: Path, errors: dict[str, str], *, outer_ignores: bool = True) -> Iterator[str]:
    """Symbolic links are not followed. Folders that cannot be listed are put in `errors`."""
    pending = [(str(top), _ignores_above(top) if outer_ignores else ())]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            errors[folder] = f"cannot be listed: {error.strerror}"
            continue
        is_installed = _ENVIRONMENT_MARKERS & entries.keys() or entries.keys() >= _LIBTORCH_HEADERS
        if is_installed and folder != str(top):
            continue
        if ".gitignore" in entries:
            ignores = (*ignores, *_read_ignores(Path(folder), ".gitignore"))
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                is_foreign = name in SKIPPED_FOLDERS or name.startswith(".")
                if not is_foreign and not _is_ignored(entry.path + os.sep, ignores):
                    pending.append((entry.path, ignores))
            elif name.lower().endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                is_finder_data = name.startswith("._")  # macOS leaves these in archives
                if not is_finder_data and not _is_ignored(entry.path, ignores):
                    yield entry.path


def _ignores_above(folder: Path) -> tuple[Patterns, ...]:
    """The ignore files between the repository's top and the folder."""
    top = repository_of(folder)
    if top is None:
        return ()
    between = [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]
    files = [(top, ".git/info/exclude"), *((parent, ".gitignore") for parent in between)]
    return tuple(patterns for base, name in files for patterns in _read_ignores(base, name))


def _read_ignores(base: Path, name: str) -> list[Patterns]:
    try:
        text = (base / name).read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return []
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return [Patterns(base, lines)] if lines else []


def _is_ignored(path: str, ignores: tuple[Patterns, ...]) -> bool:
    for patterns in reversed(ignores):  # the nearest file that has an opinion decides
        if (verdict := patterns.verdict(path)) is not None:
            return verdict
    return False
