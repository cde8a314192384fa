import os
import resource
import shutil
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def compiler():
    if sys.platform != "linux" or not shutil.which("c++"):
        lack = pytest.fail if "DEVFIX_REQUIRE_TOOLS" in os.environ else pytest.skip
        lack("needs Linux and a C++ compiler")
    # Faulty programs abort, and a core of libtorch is large.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def shared_cache(cache, monkeypatch):
    """The stand-in is compiled once for all tests, and not into the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
