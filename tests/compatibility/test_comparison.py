"""The comparison notices what breaks a caller, and lets additions pass."""

import importlib.util
import sys

import pytest
import typer

from tests.compatibility import interfaces, python_api
from tests.compatibility.comparison import breaks
from tests.support import cases

RELEASED = """\
__all__ = ["Job", "run"]

class Inner:
    def step(self): ...

class Job:
    def __init__(self, name):
        self.title = name
        self._cache = {}
    def start(self, wait=True) -> Inner: ...

def run(path, jobs=1, *, unsafe=False): ...
"""
BREAKING = {
    "a renamed parameter": ("jobs=1", "workers=1", "run: parameter jobs is gone"),
    "another default": ("jobs=1", "jobs=2", "run: parameter jobs no longer defaults to 1"),
    "a moved parameter": ("jobs=1", "fast=0, jobs=1", "run: parameter jobs has moved"),
    "a required parameter": ("*, ", "*, mode, ", "run: parameter mode is new and required"),
    "a name that is not exported": (', "run"', "", "run is gone"),
    "a renamed attribute": ("self.title", "self.label", "Job members: title is gone"),
    "a method's parameter": ("wait=", "block=", "Job members start: parameter wait is gone"),
}
HARMLESS = {
    "an optional parameter": ("unsafe=False", "unsafe=False, fast=False"),
    "a keyword that may be positional": ("*, ", ""),
    "a new name": ('"run"]', '"run", "Inner"]'),
    "a private attribute": ("_cache", "_memo"),
    "a class that is not exported": ("step", "advance"),
}


@pytest.fixture
def broken_by(tmp_path, monkeypatch):
    def exports(name, text):
        (file := tmp_path / f"{name}.py").write_text(text)
        spec = importlib.util.spec_from_file_location(name, file)
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return python_api.exports(module)

    def compare(old, new):
        assert old in RELEASED
        return list(breaks(exports("old", RELEASED), exports("new", RELEASED.replace(old, new))))

    return compare


@cases(BREAKING)
def test_a_change_that_breaks_a_caller_is_named(case, broken_by):
    old, new, sentence = case
    assert broken_by(old, new) == [sentence]


@cases(HARMLESS)
def test_a_change_that_breaks_nobody_passes(case, broken_by):
    assert broken_by(*case) == []


def _command_with(*spellings):
    app = typer.Typer(add_completion=False)

    @app.command()
    def main(unsafe: bool = typer.Option(False, *spellings)): ...

    return interfaces.command(typer.main.get_command(app))


def test_a_flag_may_gain_a_spelling_but_not_lose_one():
    released = _command_with("--unsafe")
    assert list(breaks(released, _command_with("--risky"))) == ["takes: --unsafe is gone"]
    assert list(breaks(released, _command_with("--risky", "--unsafe"))) == []
