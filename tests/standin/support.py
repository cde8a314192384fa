"""Compiles libtorch programs, and runs them with the stand-in."""

import importlib.util
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from devfix.observer import Observations, read_observations
from devfix.simulator import Record, Settings, read_record
from devfix.simulator.standin import Session
from devfix.simulator.standin.libtorch import Libtorch

# DEVFIX_TEST_LIBTORCH names another: the `torch` folder of a wheel, or an unpacked zip.
LIBTORCH = Path(
    os.environ.get("DEVFIX_TEST_LIBTORCH") or Path(importlib.util.find_spec("torch").origin).parent
)
HEADERS = [f"-isystem{LIBTORCH}/include", f"-isystem{LIBTORCH}/include/torch/csrc/api/include"]
LIBRARIES = [
    *(f"-L{LIBTORCH}/lib", f"-Wl,-rpath,{LIBTORCH}/lib", "-Wl,--no-as-needed"),
    *("-ltorch", "-ltorch_cpu", "-lc10"),
]
SCENARIOS = Path(__file__).with_name("programs") / "scenarios.cpp"
CPU, CUDA = Settings(gpus=0), Settings()


def abi_flag():
    return Libtorch.around(LIBTORCH / "lib/libtorch_cpu.so").abi_flag


def compile_with_libtorch(source, target, *flags):
    """About half a minute, whatever the source holds."""
    command = [
        "c++",
        "-std=c++20",
        "-w",
        abi_flag(),
        *flags,
        *HEADERS,
        source,
        *LIBRARIES,
        "-o",
        target,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[:6000]
    return target


@dataclass(frozen=True)
class Ran:
    status: int | None
    stdout: str
    stderr: str
    record: Record
    seen: Observations


def run(command, settings, folder, environment=os.environ, timeout=120):
    """`folder` must be new. It is also the working directory."""
    (folder / "journal").mkdir(parents=True)
    with (
        open(folder / "stdout", "wb") as stdout,
        open(folder / "stderr", "wb") as stderr,
        Session(folder, settings, environment, watches=True) as session,
        subprocess.Popen(
            command, cwd=folder, env=session.environment, stdout=stdout, stderr=stderr
        ) as process,
    ):
        status = session.wait(process, timeout)
        process.kill()
    if session.unavailable:
        raise session.unavailable
    session.write_record(folder)
    session.write_journal(folder / "journal")
    output = ((folder / name).read_text() for name in ("stdout", "stderr"))
    return Ran(status, *output, read_record(folder), read_observations(folder / "journal"))
