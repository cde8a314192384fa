"""The cache, and each way in which the stand-in cannot be had. A script plays the compiler."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from devfix.simulator import Settings
from devfix.simulator.standin import Session, StandinError
from devfix.simulator.standin.building import Builder
from devfix.simulator.standin.libtorch import Libtorch
from tests.standin.support import CUDA, run
from tests.support import devfix, write_tree

FAKE_COMPILER = """\
#!/bin/sh
for last; do :; done
case "$*" in *standin.cpp*) echo "$*" >> "$0.log"; {standin};; *) exec c++ "$@";; esac
"""
VERSION = "".join(
    f"#define TORCH_VERSION_{part} {number}\n"
    for part, number in (("MAJOR", 1), ("MINOR", 8), ("PATCH", 0))
)
STARTS = 'echo \'extern "C" char* devfix_start() { return 0; }\' | c++ -shared -xc++ - -o "$last"'


@pytest.fixture
def old(tmp_path, monkeypatch):
    """An unpacked libtorch 1.8 in name only, a program that loads it, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    files = {
        "libtorch/include/ATen/core/Tensor.h": "",
        "libtorch/include/torch/csrc/api/include/torch/version.h": VERSION,
        "libtorch/lib/libc10.so": "_ZN3c106DeviceC1ERKSs",
        "project/main.cpp": "int main() {}\n",
    }
    write_tree(tmp_path, files)
    library = tmp_path / "libtorch/lib/libtorch_cpu.so"
    subprocess.run(["c++", "-shared", "-xc++", os.devnull, "-o", library], check=True)
    link = ["c++", "main.cpp", "-Wl,--no-as-needed", library, "-o", "app"]
    subprocess.run(link, cwd=tmp_path / "project", check=True)
    return library


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets what happens in place of compiling the stand-in, and gives the log of those times."""

    def compiler(standin):
        script = tmp_path / "fake-c++"
        script.write_text(FAKE_COMPILER.format(standin=standin))
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))
        return tmp_path / "fake-c++.log"

    return compiler


def build(library):
    return Builder(os.environ).standin(Libtorch.around(library), lambda: None)


def verify(tmp_path):
    return devfix(tmp_path / "project", "verify", "--run", "./app", text=True)


def test_it_is_compiled_once_for_each_libtorch_and_with_its_abi(old, compiler):
    log = compiler('sleep 0.2; touch "$last"')
    with ThreadPoolExecutor() as pool:
        [built] = set(pool.map(build, [old] * 4))
    [command] = log.read_text().splitlines()
    assert "-std=c++17 -D_GLIBCXX_USE_CXX11_ABI=0" in command
    old.write_bytes(b"another release")
    assert build(old) != built


def test_a_build_that_is_cut_short_leaves_nothing_to_be_loaded(old, compiler, tmp_path):
    compiler('touch "$last"; kill -9 $$')
    with pytest.raises(StandinError):
        build(old)
    assert [path.suffix for path in (tmp_path / "my cache/devfix").iterdir()] == [".lock"]


def test_the_first_use_is_announced_and_an_untested_release_is_named(old, compiler, tmp_path):
    compiler(STARTS)
    first, second = (devfix(tmp_path, "simulate", "project/app", text=True) for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    assert "compiling the stand-in CUDA library for libtorch 1.8.0" in first.stderr
    assert "compiling" not in second.stderr
    assert "untested on libtorch 1.8.0" in second.stderr


def test_compiling_does_not_count_against_the_time_limit(old, compiler, tmp_path, monkeypatch):
    log = compiler(STARTS)
    monkeypatch.setattr("devfix.simulator.standin.session.monotonic", lambda: 1000.0 * log.exists())
    command = ["sh", "-c", f"{tmp_path}/project/app && sleep 0.2"]
    assert run(command, CUDA, tmp_path / "run", timeout=10).status == 0


def test_an_unsupported_libtorch_is_named_with_the_error_of_the_compiler(old, tmp_path):
    done = verify(tmp_path)
    assert done.returncode == 2
    assert "does not compile against libtorch 1.8.0" in done.stderr.splitlines()[-1]
    assert "error:" in done.stderr.splitlines()[-1].partition("1.8.0")[2]


def test_missing_headers_are_named(old, tmp_path):
    shutil.rmtree(tmp_path / "libtorch/include")
    done = verify(tmp_path)
    assert done.returncode == 2
    assert f"needs the headers of {old}" in done.stderr.splitlines()[-1]


def test_a_standin_that_does_not_load_fails_a_command_that_hides_it(old, compiler, tmp_path):
    compiler('touch "$last"')
    done = devfix(tmp_path / "project", "simulate", "--", "sh", "-c", "./app; true", text=True)
    assert done.returncode == 2
    assert "the stand-in CUDA library cannot start: " in done.stderr


def test_simulate_does_not_run_a_libtorch_program_without_a_compiler(old, tmp_path):
    done = devfix(
        tmp_path, "simulate", "project/app", env=os.environ | {"PATH": "", "CXX": ""}, text=True
    )
    assert done.returncode == 2
    assert "needs a C++ compiler, and none is on PATH" in done.stderr


def test_a_cache_that_cannot_be_written_is_named(old, tmp_path):
    (tmp_path / "my cache").touch()
    done = verify(tmp_path)
    assert done.returncode == 2
    assert "XDG_CACHE_HOME" in done.stderr.splitlines()[-1]


def test_other_systems_are_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with Session(tmp_path, Settings(), {}) as session:
        assert "needs Linux" in str(session.unavailable)
        assert session.environment == {}


def test_other_programs_keep_their_preloads_and_get_no_libtorch(tmp_path):
    environment = os.environ | {"LD_PRELOAD": "libm.so.6"}
    maps = run(["cat", "/proc/self/maps"], CUDA, tmp_path / "run", environment).stdout
    assert "libm.so.6" in maps
    assert "devfix-loader" in maps
    assert "libstdc++" not in maps
