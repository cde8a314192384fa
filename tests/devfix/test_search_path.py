"""A project on PYTHONPATH never stands in for devfix's own modules."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.bot.repositories import CORRECT, FAULTY
from tests.support import ROOT, cases, write_tree

TRAP = "raise SystemExit('the code of the project ran')\n"
# `org` is one that the standard library only tries to import.
SHADOWS = [
    *(f"{name}/__init__.py" for name in ("codemods", "click", "rich", "org")),
    *(f"{name}.py" for name in ("typer", "libcst", "ast", "tokenize", "json", "typing", "signal")),
]
SCRIPT = str(Path(sysconfig.get_path("scripts"), "devfix"))


def run(folder, *command, python_path="."):
    environment = os.environ | {"PYTHONPATH": python_path}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    write_tree(tmp_path / "project", {"main.py": FAULTY, **dict.fromkeys(SHADOWS, TRAP)})
    return tmp_path / "project"


@cases(
    {
        "command": ([SCRIPT], "."),
        "empty entry": ([SCRIPT], ":/nowhere"),
        "module": ([sys.executable, "-m", "devfix"], "."),
        "module, by the working directory": ([sys.executable, "-m", "devfix"], ""),
        "main()": ([sys.executable, "-c", "from devfix.cli import main; main()"], "."),
    }
)
def test_the_project_shadows_nothing(project, case):
    command, python_path = case
    done = run(project, *command, "apply", "main.py", python_path=python_path)
    assert done.returncode == 0, done.stderr
    assert (project / "main.py").read_text() == CORRECT


def test_an_install_may_itself_be_on_pythonpath(project, tmp_path):
    for name in ("codemods", "devfix"):
        shutil.copytree(ROOT / name, tmp_path / "target" / name)
    python_path = os.pathsep.join([".", str(tmp_path / "target"), sysconfig.get_path("purelib")])
    code = "from devfix.cli import main; main()"
    done = run(project, sys.executable, "-S", "-c", code, "check", python_path=python_path)
    assert done.stderr.startswith("1 finding in"), done.stderr


@pytest.fixture
def own_codemods(tmp_path):
    test = "import codemods\ndef test(): assert codemods.IS_OWN\ntest()\nprint('own')\n"
    write_tree(tmp_path, {"src/codemods/__init__.py": "IS_OWN = True\n", "test_it.py": test})
    return tmp_path


@cases(
    {
        "simulate": ([SCRIPT, "simulate", "--", sys.executable, "test_it.py"], "own\n"),
        "--run": (
            [SCRIPT, "check", "--run", f"{shlex.quote(sys.executable)} test_it.py"],
            "on the CPU ... passed",
        ),
        "pytest": ([sys.executable, "-m", "pytest", "--simulate-cuda"], "1 passed"),
    }
)
def test_the_users_programs_keep_their_imports(own_codemods, case):
    command, shown = case
    done = run(own_codemods, *command, python_path="src")
    assert shown in done.stdout + done.stderr


def test_the_static_commands_do_not_load_verification(tmp_path):
    done = run(tmp_path, sys.executable, "-X", "importtime", "-m", "devfix", "check")
    assert "devfix.job" in done.stderr and "devfix.verify" not in done.stderr
