"""`devfix verify`, and `--run` on `diff` and `apply`."""

import json
import shlex

import pytest

from tests.support import cases, devfix, program, write_tree

MAIN = """
model = nn.Linear(3, 2).to(device)
for x, y in DataLoader(TensorDataset(torch.randn(4, 3), torch.randn(4, 2)), batch_size=2):
    print(F.mse_loss(model(x), y).item())
"""
TABLE = """\
                 before                  after
CPU              passes                  passes
simulated CUDA   fails: 1 device fault   passes

Verified on the CPU and simulated CUDA."""
# No reading of the code can tell what this does, and no edit can reach it.
HIDDEN_FAULT = 'eval("model(torch.ones(3))")\n'


@pytest.fixture
def command(project, quick_python):
    def command(*arguments, main=MAIN, python=quick_python):
        write_tree(project, program(main))
        options = ["--run", f"{python} main.py", "--cuda", "simulated"]
        return devfix(project, *arguments, *options, text=True)

    return command


def is_unchanged(project, main=MAIN):
    return (project / "main.py").read_text() == program(main)["main.py"]


def test_verify_prints_the_table_and_writes_nothing(command, project, torch_python):
    done = command("verify", python=shlex.quote(torch_python))
    assert done.returncode == 0
    assert TABLE in done.stdout
    assert "Running the edited code on simulated CUDA ... passed" in done.stderr
    assert is_unchanged(project)
    assert [path.name for path in project.iterdir()] == ["main.py"]


def test_json(command):
    done = command("verify", "--output-format", "json", main=MAIN + HIDDEN_FAULT)
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (1, "rejected")
    faults = [
        (row["device"], row["before"]["faults"], row["after"]["faults"]) for row in report["runs"]
    ]
    assert faults == [("cpu", 0, 0), ("simulated", 2, 1)]
    (problem,) = report["problems"]
    assert (problem["kind"], problem["path"]) == ("fault-remains", "main.py")
    assert problem["text"] == HIDDEN_FAULT.strip()


def test_unrun_lines_are_named_and_not_called_verified(command):
    main = MAIN + "if len(y) > 2:\n    for x, in DataLoader(TensorDataset(y)):\n        model(x)\n"
    done = command("verify", main=main)
    assert done.returncode == 0
    assert "never ran, and are not verified:\n  main.py:" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Partly verified")


def test_the_patch_of_diff_is_verified(command, project):
    done = command("diff")
    assert done.returncode == 1
    assert TABLE in done.stderr
    assert is_unchanged(project)
    (project.parent / "fix.patch").write_text(done.stdout)
    assert TABLE in command("verify", "--patch", "../fix.patch").stdout


def test_apply_writes_what_it_verified(command, project):
    done = command("apply")
    assert done.returncode == 0
    assert TABLE in done.stderr
    assert ".to(device)\n    " in (project / "main.py").read_text()


def test_apply_keeps_its_fixes_beside_a_fault_that_has_none(command, project):
    done = command("apply", main=MAIN + HIDDEN_FAULT)
    assert done.returncode == 1
    assert "the edits do no harm, but 1 device fault remains" in done.stderr
    assert not is_unchanged(project, MAIN + HIDDEN_FAULT)


def test_apply_drops_a_fix_that_makes_a_run_worse(command, project):
    write_tree(project, {"hook.txt": "x.numpy()"})
    main = MAIN + "    import builtins; getattr(builtins, 'ev' + 'al')(open('hook.txt').read())\n"
    done = command("apply", main=main)
    assert done.returncode == 1
    assert "dropped[batch-not-moved]" in done.stderr
    assert "--unsafe-fixes" not in done.stderr
    assert "x.to(device)" not in (project / "main.py").read_text()


@pytest.mark.parametrize("name", ["verify", "diff", "apply"])
def test_no_verdict_is_exit_2_and_writes_nothing(name, command, project):
    main = "open('data.csv')\n" + MAIN
    done = command(name, main=main)
    assert (done.returncode, done.stdout) == (2, "")
    assert "FileNotFoundError" in done.stderr.splitlines()[-1]
    assert is_unchanged(project, main)


@cases(
    {
        "no command": (["verify"], "--run"),
        "empty command": (["verify", "--run", " "], "empty"),
        "no time": (["verify", "--run", "true", "--timeout", "0"], "--timeout"),
        "no steps": (["verify", "--run", "true", "--max-steps", "0"], "--max-steps"),
        "no patch": (["verify", "--run", "true", "--patch", "none.diff"], "none.diff"),
        "nothing to cut short": (["apply", "--max-steps", "2"], "--run"),
    }
)
def test_bad_usage(case, project):
    done = devfix(project, *case[0], text=True)
    assert done.returncode == 2
    assert case[1] in done.stderr
    assert "Traceback" not in done.stderr
