"""What the stand-in must know of the libtorch that a program has loaded."""

import re
from dataclasses import dataclass
from pathlib import Path

from devfix.simulator.standin.errors import StandinError

# The releases on which tests/standin has been run.
TESTED_RELEASES = ("2.6", "2.9", "2.13", "2.14")

_API = "torch/csrc/api/include"
_VERSION_HEADERS = ("torch/headeronly/version.h", f"{_API}/torch/version.h")
_OLD_ABI_SYMBOL = b"_ZN3c106DeviceC1ERKSs"  # c10::Device(const std::string&), before C++11
_FIRST_CPP20_RELEASE = (2, 12)


@dataclass(frozen=True)
class Libtorch:
    library: Path  # libtorch_cpu.so
    headers: Path
    version: tuple[int, ...]

    @classmethod
    def around(cls, library: Path) -> "Libtorch":
        """A wheel and a zip keep `include` beside `lib`; Debian has `lib/<machine>`."""
        for prefix in library.parents[1:3]:
            if (prefix / "include/ATen/core/Tensor.h").is_file():
                return cls(library, prefix / "include", _version(prefix / "include"))
        raise StandinError(
            f"the stand-in CUDA library needs the headers of {library}, and there is no `include` "
            "folder beside its folder. Link the program to a complete libtorch"
        )

    @property
    def name(self) -> str:
        return f"libtorch {'.'.join(map(str, self.version)) or 'of an unknown release'}"

    @property
    def is_tested(self) -> bool:
        return ".".join(map(str, self.version[:2])) in TESTED_RELEASES

    @property
    def identity(self) -> str:
        status = self.library.stat()
        return f"{self.library} {status.st_size} {status.st_mtime_ns}"

    @property
    def abi_flag(self) -> str:
        has_new_abi = _OLD_ABI_SYMBOL not in self.library.with_name("libc10.so").read_bytes()
        return f"-D_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}"

    @property
    def compiler_flags(self) -> list[str]:
        """They come after the source, because they name the libraries."""
        return [
            f"-std=c++{20 if self.version >= _FIRST_CPP20_RELEASE else 17}",
            self.abi_flag,
            "-DNDEBUG",  # as libtorch is built: some of its classes have more members without it
            *("-isystem", str(self.headers)),
            *map(str, (self.library, self.library.with_name("libc10.so"))),
        ]

    def owns(self, source: Path) -> bool:
        folders = (self.headers / name for name in ("ATen", "c10", "torch"))
        return any(source.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _version(headers: Path) -> tuple[int, ...]:
    files = (headers / name for name in _VERSION_HEADERS)
    text = "".join(file.read_text("utf-8", "replace") for file in files if file.is_file())
    return tuple(map(int, re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text)))
