"""Compiles the loader and the stand-in, once, into the user's cache."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from devfix.simulator.standin.errors import StandinError
from devfix.simulator.standin.libtorch import TESTED_RELEASES, Libtorch

_SOURCES = Path(__file__).with_name("native")
_COMPILERS = ("c++", "g++", "clang++")
_SHARED = ("-shared", "-fPIC", "-w")
_ERROR = re.compile(r"\berror\b.*|undefined reference.*")
_MAX_ERRORS = 8


class Builder:
    """It raises `StandinError` for whatever keeps it from building."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        if sys.platform != "linux":
            raise StandinError("the stand-in CUDA library for libtorch programs needs Linux")
        self._environment = environment
        self._compiler = _compiler(environment)
        self._cache = _cache_folder(environment)

    def loader(self) -> Path:
        # As C, and without the C++ library: a program may bring a newer one of its own.
        flags = ["-x", "c", str(_SOURCES / "loader.c"), "-Wl,--as-needed", "-ldl"]
        failure = f"`{shlex.join(self._compiler)}` cannot compile the stand-in CUDA library"
        return self._cached("loader", "", lambda: flags, failure)

    def standin(self, libtorch: Libtorch, announce: Callable[[], None]) -> Path:
        def flags() -> list[str]:
            announce()
            own = ["-O1", "-fvisibility=hidden", "-Wl,-z,defs", str(_SOURCES / "standin.cpp")]
            return [*own, *libtorch.compiler_flags, "-ldl", "-pthread"]

        failure = (
            f"the stand-in CUDA library does not compile against {libtorch.name} with "
            f"`{shlex.join(self._compiler)}` (it supports {', '.join(TESTED_RELEASES)})"
        )
        return self._cached("standin", libtorch.identity, flags, failure)

    def _cached(
        self, name: str, identity: str, flags: Callable[[], list[str]], failure: str
    ) -> Path:
        target = self._cache / f"devfix-{name}-{self._key(identity)}.so"
        try:
            if not target.exists():
                self._cache.mkdir(parents=True, exist_ok=True)
                with _locked(target.with_suffix(".lock")):
                    if not target.exists():  # another devfix may have built it meanwhile
                        self._compile(flags(), target, failure)
        except OSError as error:
            raise StandinError(
                f"cannot build the stand-in CUDA library in {self._cache}, which XDG_CACHE_HOME "
                f"chooses: {error}"
            ) from None
        return target

    def _key(self, identity: str) -> str:
        tools = filter(None, (shutil.which(word, path=self._path) for word in self._compiler))
        stamps = [(os.path.realpath(tool), os.stat(tool).st_mtime_ns) for tool in tools]
        digest = hashlib.sha256(repr((identity, self._compiler, stamps)).encode())
        flag_sources = (Path(__file__), Path(__file__).with_name("libtorch.py"))
        for source in (*sorted(_SOURCES.iterdir()), *flag_sources):
            digest.update(source.read_bytes())
        return digest.hexdigest()[:20]

    @property
    def _path(self) -> str:
        return self._environment.get("PATH", os.defpath)

    def _compile(self, flags: Sequence[str], target: Path, failure: str) -> None:
        """The target appears whole or not at all."""
        with tempfile.TemporaryDirectory(dir=self._cache) as folder:
            built = Path(folder, target.name)
            with subprocess.Popen(
                [*self._compiler, *_SHARED, *flags, "-o", built],
                env={**self._environment, "LC_ALL": "C", "TMPDIR": folder},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            ) as compiler:
                try:
                    output = compiler.communicate()[0].decode(errors="replace")
                except BaseException:
                    os.killpg(compiler.pid, signal.SIGKILL)  # the driver alone would leave the rest
                    raise
            if compiler.returncode != 0 or not built.exists():
                errors = [line for line in output.splitlines() if _ERROR.search(line)]
                first = next(iter(_ERROR.findall(output)), f"exit status {compiler.returncode}")
                raise StandinError(f"{failure}: {first}", "\n".join(errors[:_MAX_ERRORS]))
            built.replace(target)


def _compiler(environment: Mapping[str, str]) -> list[str]:
    path = environment.get("PATH", os.defpath)
    need = "the stand-in CUDA library for libtorch programs needs a C++ compiler"
    if chosen := environment.get("CXX", "").strip():
        with contextlib.suppress(ValueError):  # an open quote
            words = shlex.split(chosen)
            if shutil.which(words[0], path=path):
                return words
        raise StandinError(f"{need}, and CXX names `{chosen}`, which is not found")
    for name in _COMPILERS:
        if shutil.which(name, path=path):
            return [name]
    raise StandinError(f"{need}, and none is on PATH. Install g++ or clang++, or set CXX")


def _cache_folder(environment: Mapping[str, str]) -> Path:
    chosen = environment.get("XDG_CACHE_HOME", "")
    home = environment.get("HOME") or os.path.expanduser("~")
    return Path(chosen if os.path.isabs(chosen) else f"{home}/.cache", "devfix")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The lock only saves work, so a file system without locks does no harm."""
    import fcntl  # Windows has none

    with path.open("w") as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
