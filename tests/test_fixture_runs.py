"""Runs every fixture, before and after its repair, and holds it to its label."""

import os
import shlex
import shutil

import pytest

from devfix.verify import Change, Device, Kind, Runner, RunOptions, judge
from devfix.verify.change import FileEdit
from devfix.workspace import discover
from tests.support import FIXTURES, GUIDED, GUIDED_FIXTURES

MAY_BE_UNSAFE = {Kind.VALUES_CHANGED, Kind.KEYS_CHANGED, Kind.TRAINING_CHANGED}
ALL = [*FIXTURES, *GUIDED_FIXTURES]
each_fixture = pytest.mark.parametrize("fixture", ALL, ids=lambda each: each.folder.name)


@pytest.fixture(autouse=True)
def with_the_library_of_the_guided_fixtures(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(GUIDED / "site-packages"), prepend=os.pathsep)


def assert_runs_as_labelled(fixture, python, cuda, folder):
    shutil.copytree(fixture.folder / "before", folder, dirs_exist_ok=True)
    before, after = fixture.before, fixture.after
    edits = (FileEdit(folder / name, before.get(name), text) for name, text in after.items())
    change = Change(tuple(edit for edit in edits if edit.before != edit.after))
    with Runner(discover([folder]), RunOptions(f"{python} main.py", cuda)) as runner:
        verdict = judge(runner, change)
    rows = dict(zip(("cpu", "cuda"), verdict.rows, strict=True))
    assert [name for name, row in rows.items() if not row.before.passed] == sorted(fixture.fails_on)
    assert [
        p
        for p in verdict.problems
        if p.is_harm and not (fixture.unsafe and p.kind in MAY_BE_UNSAFE)
    ] == []
    assert [n for n, row in rows.items() if not row.after.passed] == sorted(fixture.fails_after)


@each_fixture
def test_on_the_cpu_and_simulated_cuda(fixture, quick_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_runs_as_labelled(fixture, quick_python, Device.SIMULATED, tmp_path)


@pytest.mark.gpu
@each_fixture
def test_on_the_cpu_and_a_real_gpu(fixture, gpu_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_runs_as_labelled(fixture, shlex.quote(gpu_python), Device.REAL, tmp_path)
