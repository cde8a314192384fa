"""`devfix verify --patch` on edits that look right and are not, and on the right ones."""

import json
import shutil

import pytest

from tests.support import ROOT, devfix

PATCHES = ROOT / "tests/data/edits"  # each is named after the fixture that it edits
# It names the device that a default has chosen already, so no run can tell.
HARMLESS = PATCHES / "keep-default-device-places-everything.wrong.patch"
WRONG = [patch for patch in sorted(PATCHES.glob("*.wrong.patch")) if patch != HARMLESS]
ACCEPTABLE = [*sorted(PATCHES.glob("*.right.patch")), HARMLESS]


def verify(patch, project, python):
    fixture = ROOT / "fixtures" / patch.name.partition(".")[0]
    shutil.copytree(fixture / "before", project, dirs_exist_ok=True)
    options = ["--patch", patch, "--cuda", "simulated", "--output-format", "json"]
    done = devfix(project, "verify", "--run", f"{python} main.py", *options)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("patch", WRONG, ids=lambda patch: patch.stem)
def test_rejected(patch, project, quick_python):
    status, report = verify(patch, project, quick_python)
    assert (status, report["verdict"]) == (1, "rejected")
    assert {problem["kind"] for problem in report["problems"]} - {"fault-remains"}


@pytest.mark.parametrize("patch", ACCEPTABLE, ids=lambda patch: patch.stem)
def test_accepted(patch, project, quick_python):
    status, report = verify(patch, project, quick_python)
    assert (status, report["verdict"]) == (0, "verified"), report
