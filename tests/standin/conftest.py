import os
import shutil
import subprocess
import sys

import pytest

from tests.standin.support import SCENARIOS, compile_with_libtorch


@pytest.fixture(scope="session", autouse=True)
def compiler():
    if sys.platform != "linux" or not shutil.which("c++"):
        lack = pytest.fail if "DEVFIX_REQUIRE_TOOLS" in os.environ else pytest.skip
        lack("needs Linux and a C++ compiler")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def shared_cache(cache, monkeypatch):
    """The stand-in is compiled once for all tests, and not into the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    """The shared library. It has no debug information, so the lines of faults are its callers'."""
    target = tmp_path_factory.mktemp("scenarios") / "libscenarios.so"
    return compile_with_libtorch(SCENARIOS, target, "-shared", "-fPIC")


@pytest.fixture(scope="session")
def player(scenarios):
    """A program that runs the scenario which its argument names."""
    source, target = scenarios.with_name("player.cpp"), scenarios.with_name("player")
    source.write_text(
        'extern "C" void scenario(const char*);\n'
        "int main(int, char** arguments) {\n"
        "  scenario(arguments[1]);\n"
        "}\n"
    )
    subprocess.run(["c++", "-g", source, scenarios, "-o", target], check=True)
    return target
