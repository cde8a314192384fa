"""Build folders in the copy. Their files name the user's own sources, by absolute paths."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from devfix.errors import CannotVerify
from devfix.simulator.standin.commands import is_binary

# What build tools write about themselves is not a result of the program.
TOOL_FOLDERS = ("CMakeFiles", "meson-info", "meson-logs", "meson-private")
TOOL_FILES = ("CMakeCache.txt", "compile_commands.json")

_MARKERS = ("CMakeCache.txt", "build.ninja", "config.status", "Makefile")
_MAX_DEPTH = 3  # as in out/build/debug
_MAX_BRANCHES = 16  # more are the classes of a data set
_RECIPE_NAMES = ("CMakeCache.txt", "CMakeRuleHashes.txt", "TargetDirectories.txt", "link.txt")
_RECIPE_SUFFIXES = (".cmake", ".d", ".internal", ".make", ".mk", ".ninja", ".rsp", ".status")
_PRODUCT_SUFFIXES = (".gch", ".o", ".pch")
_SOURCE_FOLDER = re.compile(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.*)$", re.MULTILINE)


def holds_a_build(folder: str, depth: int = _MAX_DEPTH) -> bool:
    """Whether a build tool writes there, so that a link to the folder would let it."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return False
    if any(each.name in _MARKERS or each.name.endswith(_PRODUCT_SUFFIXES) for each in entries):
        return True
    folders = [each.path for each in entries if each.is_dir(follow_symlinks=False)]
    may_descend = depth > 1 and len(folders) <= _MAX_BRANCHES
    return may_descend and any(holds_a_build(each, depth - 1) for each in folders)


def is_recipe(path: str) -> bool:
    """Whether the file tells a build tool where its sources and its products are."""
    name = os.path.basename(path)
    return name in _RECIPE_NAMES or name.startswith("Makefile") or name.endswith(_RECIPE_SUFFIXES)


def is_ninja_state(path: str) -> bool:
    """It names the sources in binary form. Without it, Ninja builds afresh."""
    return os.path.basename(path) in (".ninja_deps", ".ninja_log")


def is_product(path: str) -> bool:
    """Whether a build may write it again. A shared library is replaced, never written to."""
    is_library = ".so" in Path(path).suffixes
    return path.endswith((*_PRODUCT_SUFFIXES, ".a")) or (not is_library and is_binary(path))


def is_part_of_a_build(path: str) -> bool:
    return is_recipe(path) or path.endswith((*_PRODUCT_SUFFIXES, ".a")) or is_binary(path)


def redirect_recipe(copy: Path, redirected: Callable[[str], str]) -> None:
    """It keeps its age, or the build tool would configure the project again."""
    status, text = copy.stat(), os.fsdecode(copy.read_bytes())
    if "\0" not in text and (changed := redirected(text)) != text:
        copy.chmod(status.st_mode | 0o200)
        copy.write_bytes(os.fsencode(changed))
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def require_direct_paths(cache: str, roots: list[Path]) -> None:
    """A folder that was configured through a link would lead the build to the user's own files."""
    named = _SOURCE_FOLDER.search(Path(cache).read_text("utf-8", "replace"))
    if named is None or any(Path(named[1]).is_relative_to(root) for root in roots):
        return
    if not any(Path(named[1]).resolve().is_relative_to(root) for root in roots):
        return
    raise CannotVerify(
        f"{os.path.relpath(os.path.dirname(cache))} was configured through the link {named[1]}, so "
        "it would build your files and not devfix's copy. Remove that folder, and let the command "
        "configure it"
    )
