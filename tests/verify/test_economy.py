"""How many runs a repair takes, what is shown meanwhile, and what Ctrl-C keeps."""

import pytest

from codemods import Selection
from devfix import job
from devfix.cli.output import finish
from devfix.verify import Change, Device, Runner, RunOptions
from devfix.verify.change import FileEdit
from devfix.workspace import discover
from tests.support import Screen, cases, devfix, program, write_tree
from tests.verify.test_vetting import FIRST, LABELS, MAIN, SECOND, Given, repair_with

START = "import os, time\nmodel = nn.Linear(4, 2).to(device)\n"
READ = "print(model(torch.ones(4)))\nprint(model(torch.zeros(4)))\n"
HIDDEN = "print(model(getattr(torch, 'on' + 'es'.lower())(4)))\n"
TIMING = "print('time', time.time() % 100, os.getpid())\n"


@cases(
    {
        "found by reading": (READ, 5),
        "found by running": (HIDDEN, 5),
        "both": (READ + HIDDEN, 7),
        "with timings": (READ + TIMING, 6),
    }
)
def test_the_number_of_runs(case, project, quick_python):
    write_tree(project, program(START + case[0]))
    options = ["--run", f"{quick_python} main.py", "--cuda", "simulated"]
    done = devfix(project, "apply", *options, text=True)
    assert "Verified on" in done.stderr
    assert done.stderr.count("Running ") == case[1]


@cases(
    {
        "a file that is not read": ("other.py", 1),
        "a file that is imported": ("used.py", 2),
        "a file that is opened": ("read.py", 2),
        "data": ("data.txt", 2),
    }
)
def test_a_run_is_reused_if_it_read_nothing_that_changed(case, project, torch_python):
    files = dict.fromkeys(("other.py", "used.py", "read.py", "data.txt"), "a = 1")
    write_tree(project, {**files, "main.py": "import used; open('read.py')"})
    shown = []
    options = RunOptions(f"{torch_python} main.py", progress=shown.append)
    change = Change((FileEdit(project / case[0], b"a = 1", b"a = 2"),))
    with Runner(discover([project]), options) as runner:
        runner.run(Change(), Device.CPU)
        assert runner.run(change, Device.CPU).change == change
    assert "".join(shown).count("Running ") == case[1]


def test_a_terminal_shows_what_the_run_prints_and_ctrl_c_ends_it(project):
    write_tree(project, program(START + READ))
    before = (project / "main.py").read_text()
    screen = Screen(project, "apply", "--run", "echo epoch 7; sleep 300", "--cuda", "simulated")
    assert "Running the edited code" in screen.read(until=" s  epoch 7")
    screen.type("\x03")
    assert "interrupted" in screen.read()
    assert (screen.process.returncode, (project / "main.py").read_text()) == (130, before)


@pytest.fixture
def apply_until(project, quick_python, monkeypatch):
    """Apply the given fixes, with Ctrl-C as the named run starts."""

    def apply_until(run, *given):
        def progress(text):
            if run in text:
                raise KeyboardInterrupt

        repair = repair_with(given)
        monkeypatch.setattr(job, "_repair", lambda _, space, accept, runner: repair(space, accept))
        write_tree(project, program(MAIN))
        options = RunOptions(f"{quick_python} main.py", Device.SIMULATED, progress=progress)
        return job.apply_repair(job.Request([project], Selection(), []), options)

    return apply_until


def test_an_interruption_keeps_what_was_verified(apply_until, project):
    wrong = Given("0.5", "0.6"), Given(LABELS.old, "labels = torch.zeros(2)")
    outcome = apply_until("version 3", FIRST, SECOND, *wrong)
    assert finish(outcome, has_result=False).exit_code == 130
    mended = MAIN.replace(FIRST.old, FIRST.new).replace(SECOND.old, SECOND.new)
    assert (project / "main.py").read_text() == program(mended)["main.py"]


def test_an_interruption_keeps_nothing_else(apply_until, project):
    with pytest.raises(KeyboardInterrupt):
        apply_until("edited code on simulated CUDA", FIRST, SECOND)
    assert (project / "main.py").read_text() == program(MAIN)["main.py"]
