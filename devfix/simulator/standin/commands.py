"""Whether a command may start a libtorch program. Others are spared the loader."""

import mmap
import os
import shutil
from collections.abc import Sequence

from codemods.source.languages import is_cpp
from devfix.simulator.environment import PYTHON_COMMANDS

_ELF = b"\x7fELF"
_CMAKE_FILES = ("CMakeCache.txt", "CMakeLists.txt")


def is_binary(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(_ELF)) == _ELF
    except OSError:
        return False


def links_libtorch(program: str) -> bool:
    path = shutil.which(program)
    if path is None or not is_binary(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(name) >= 0 for name in (b"libtorch.so", b"libtorch_cpu.so"))


def may_run_libtorch(command: Sequence[str]) -> bool:
    program = command[0]
    if os.path.basename(program) in PYTHON_COMMANDS:
        return False
    is_own_binary = os.sep in program and is_binary(program)  # its libraries may link libtorch
    return is_own_binary or links_libtorch(program) or any(map(_holds_cpp, (".", "src")))


def _holds_cpp(folder: str) -> bool:
    try:
        return any(is_cpp(name) or name in _CMAKE_FILES for name in os.listdir(folder))
    except OSError:
        return False
