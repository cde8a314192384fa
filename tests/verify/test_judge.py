"""Each reason to reject, beside the near miss that must pass."""

import pytest

from devfix.errors import CannotVerify
from devfix.simulator import Settings, simulated_environment
from devfix.verify import Change, Device, Kind, Runner, RunOptions, Status, judge
from devfix.verify.change import FileEdit
from devfix.workspace import discover
from tests.support import cases, program, write_tree

TRAINING = """
import json, logging, os, sys, time

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 2)
        self.scale = 2.0

    def forward(self, x):
        return self.fc(x) * self.scale

def unused(x):
    return x.abs()

model = Net().to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for (x,) in DataLoader(TensorDataset(torch.randn(8, 3)), batch_size=2, shuffle=True):
    x = x.to(device)
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
"""
UNMOVED = TRAINING.replace("    x = x.to(device)\n", "    x = x\n")
HARMLESS = ("x = x.to(device)", "x = x.to(device, non_blocking=True)")


def kinds(verdict):
    return {problem.kind for problem in verdict.problems}


def table(verdict):
    return [(row.before.summary, row.after.summary) for row in verdict.rows]


def test_a_repair_is_verified(verdict_on):
    verdict = verdict_on(UNMOVED, "x = x\n", "x = x.to(device)\n")
    assert verdict.status is Status.VERIFIED
    assert table(verdict) == [("passes", "passes"), ("fails: 1 device fault", "passes")]
    assert verdict.compared_on == (Device.CPU, Device.SIMULATED)
    assert verdict.warnings == ()


@cases(
    {
        "exception": ("x = x.to(device)", "x = x.to(devise)", {Kind.NEW_FAILURE}),
        "exit status": ("optimizer.step()", "sys.exit(3)", {Kind.NEW_FAILURE}),
        "fault on CUDA": ("x = x.to(device)", "x = x.cpu()", {Kind.NEW_FAULT}),
        "fault on the CPU": ("x = x.to(device)", "x = x.cuda()", {Kind.NEW_FAULT}),
        "value that is never printed": ("scale = 2.0", "scale = 2.01", {Kind.VALUES_CHANGED}),
        "learning rate": ("lr=0.1", "lr=0.11", {Kind.VALUES_CHANGED}),
        "all on the CPU": ("model = Net()", "device = 'cpu'\nmodel = Net()", {Kind.STAYS_ON_CPU}),
        "new key": (
            "self.scale = 2.0",
            "self.register_buffer('scale', torch.tensor(2.0))",
            {Kind.KEYS_CHANGED},
        ),
        "frozen bias": (
            "model.parameters()",
            "[model.fc.weight]",
            {Kind.TRAINING_CHANGED, Kind.VALUES_CHANGED},
        ),
        "unsaved buffer": (
            "self.scale = 2.0",
            "self.register_buffer('scale', torch.tensor(2.0), persistent=False)",
            set(),
        ),
        "rounding": ("self.fc(x) * self.scale", "self.fc(x) / 3 * self.scale * 3", set()),
        "renamed class": ("Net", "Network", set()),
        "wrapped model": ("model(x)", "nn.Sequential(model)(x)", set()),
        "skipped last step": (
            "    optimizer.step()",
            "    steps = globals().get('steps', 0) + 1\n    steps < 4 and optimizer.step()",
            {Kind.VALUES_CHANGED},
        ),
        "new message": ("optimizer.step()", "optimizer.step(); print('stepped')", set()),
    }
)
def test_an_edit_to_a_working_program(case, verdict_on):
    old, new, expected = case
    assert kinds(verdict_on(TRAINING, old, new)) == expected


def test_the_first_key_of_a_module_counts(verdict_on):
    main = """
        class Shift(nn.Module):
            def __init__(self):
                super().__init__()
                self.by = torch.tensor(1.0)
            def forward(self, x):
                return x + self.by
        Shift().to(device)(torch.ones(2, device=device))
    """
    edit = ("self.by = torch.tensor(1.0)", "self.register_buffer('by', torch.tensor(1.0))")
    assert kinds(verdict_on(main, *edit)) == {Kind.KEYS_CHANGED}


def test_tensors_alone_must_stay_on_the_gpu(verdict_on):
    main = "print(torch.ones(2, device=device).sum().item())"
    assert kinds(verdict_on(main, ", device=device", "")) == {Kind.STAYS_ON_CPU}


def test_a_fault_that_remains_is_no_harm(verdict_on):
    verdict = verdict_on(UNMOVED, "x = x\n", "x = x.float()\n")
    (problem,) = verdict.problems
    assert (problem.kind, problem.is_harm) == (Kind.FAULT_REMAINS, False)
    assert problem.place.text == "return self.fc(x) * self.scale"
    origins = {note: place.text for note, place in problem.notes}
    assert origins["the cpu operand comes from"].startswith("for (x,) in DataLoader")


def test_values_are_compared_even_if_the_original_fails_everywhere(verdict_on):
    main = UNMOVED.replace("Net().to(device)", "Net().cuda()")
    old = main[main.index("Net().cuda()") :]
    mended = old.replace(".cuda()", ".to(device)").replace("x = x\n", "x = x.to(device)\n")
    assert verdict_on(main, old, mended).status is Status.VERIFIED
    assert kinds(verdict_on(main, old, mended.replace("0.1", "0.2"))) == {Kind.VALUES_CHANGED}


@cases(
    {
        "printed": "print('result', {})",
        "logged": "logging.warning('result %s', {})",
        "written": "open('metrics.json', 'w').write(json.dumps({}))",
        "saved": "torch.save(torch.tensor({}), 'out.pt')",
    }
)
def test_a_result_counts_wherever_it_goes(case, verdict_on):
    verdict = verdict_on(TRAINING + case.format("0.25"), "0.25", "0.75")
    assert kinds(verdict) == {Kind.VALUES_CHANGED}


NOISE = """
start = time.time()
print("took", round(time.time() - start, 1), "pid", os.getpid(), "loss", loss.item(), "k", 7)
print(os.urandom(8).hex(), object(), time.strftime("%Y-%m-%d %H:%M:%S"))
print(np.random.rand(), np.random.default_rng().random())
"""


def test_what_varies_by_itself_is_not_blamed_on_the_edit(verdict_on):
    verdict = verdict_on(TRAINING + NOISE, *HARMLESS)
    assert verdict.status is Status.VERIFIED
    assert any("vary from run to run" in warning for warning in verdict.warnings)


def test_noise_does_not_hide_a_change_on_the_same_line(verdict_on):
    assert kinds(verdict_on(TRAINING + NOISE, '"k", 7', '"k", 8')) == {Kind.VALUES_CHANGED}


def test_an_edit_that_brings_noise_is_rejected(verdict_on):
    verdict = verdict_on(TRAINING, "self.scale = 2.0", "self.scale = os.getpid() % 997 / 997")
    assert kinds(verdict) == {Kind.VALUES_CHANGED}


def test_a_program_that_seeds_itself_from_the_system(verdict_on):
    main = f"torch.seed()\n{TRAINING}print(loss.item(), torch.randint(2, ()).item())"
    assert verdict_on(main, *HARMLESS).problems == ()


def test_a_swallowed_fault_does_not_make_its_repair_a_change(verdict_on):
    main = """
        model, x = nn.Linear(2, 1).to(device), torch.ones(2)
        try:
            print(model(x).item())
        except RuntimeError:
            print("skipped")
    """
    assert verdict_on(main, "model(x)", "model(x.to(device))").status is Status.VERIFIED
    assert "catches a device fault" in verdict_on(main).warnings[0]


def test_a_pipe_does_not_hide_a_crash(verdict_on):
    verdict = verdict_on(UNMOVED, command="{python} main.py 2>&1 | cat")
    assert kinds(verdict) == {Kind.FAULT_REMAINS}


def test_a_program_that_demands_a_gpu_is_judged_on_cuda(verdict_on):
    verdict = verdict_on("assert torch.cuda.is_available()\n" + TRAINING, *HARMLESS)
    assert verdict.status is Status.VERIFIED
    assert verdict.compared_on == (Device.SIMULATED,)
    assert "demand a GPU" in verdict.warnings[0]


def test_a_command_that_asks_for_cuda_on_purpose(verdict_on):
    main = "device = 'cuda'\n" + TRAINING
    verdict = verdict_on(main, *HARMLESS)
    assert kinds(verdict) == {Kind.FAULT_REMAINS}
    assert "--needs-gpu" in verdict.warnings[0]
    assert verdict_on(main, *HARMLESS, needs_gpu=True).status is Status.VERIFIED
    assert kinds(verdict_on(TRAINING, "x.to(device)", "x.cuda()", needs_gpu=True)) == {
        Kind.NEW_FAULT
    }


def test_a_command_that_avoids_the_gpu_gets_a_warning(verdict_on):
    assert "never used the GPU" in verdict_on("device = 'cpu'\n" + TRAINING).warnings[0]


def test_lines_that_never_ran(verdict_on):
    verdict = verdict_on(TRAINING, "x.abs()", "x.to(device).abs()")
    assert verdict.status is Status.NOT_EXERCISED
    assert [each.place.text for each in verdict.never_ran] == ["return x.to(device).abs()"]


def test_some_lines_ran(verdict_on):
    main = TRAINING + "if loss < 0:\n    x = x.to(device)\n"
    verdict = verdict_on(main, *HARMLESS)
    assert (verdict.status, verdict.edited_lines) == (Status.PARTLY_VERIFIED, 2)
    assert [each.place.line for each in verdict.never_ran] == [
        len(program(main)["main.py"].splitlines())
    ]


@pytest.mark.parametrize(("condition", "has_run"), [("loss > 0", True), ("loss < 0", False)])
def test_a_removed_line_must_have_run_before(condition, has_run, verdict_on):
    main = TRAINING + f"if {condition}:\n    model.to(device)\n    model.eval()\n"
    verdict = verdict_on(main, "    model.to(device)\n", "")
    assert [each.is_removed for each in verdict.never_ran] == ([] if has_run else [True])


@cases(
    {
        "missing data": ("open('data.csv')\n" + TRAINING, "FileNotFoundError.*data.csv"),
        "missing data beyond a fault": (UNMOVED + "open('data.csv')\n", "FileNotFoundError"),
        "missing package": ("import no_such_package\n" + TRAINING, "No module named"),
    }
)
def test_a_failure_that_is_not_about_devices_gives_no_verdict(case, verdict_on):
    main, cause = case
    with pytest.raises(CannotVerify, match=cause):
        verdict_on(main, "model(x)", "model(x.to(device))")


@cases(
    {
        "no such command": ("no-such-python main.py", "not found"),
        "no torch": ("true", "without importing torch"),
        "time-out": ("sleep 60", "does not finish on the CPU within 0.5 s"),
    }
)
def test_a_useless_command_gives_no_verdict(case, verdict_on):
    command, cause = case
    with pytest.raises(CannotVerify, match=cause):
        verdict_on(TRAINING, command=command, timeout=0.5 if "sleep" in command else 60)


def test_being_watched_does_not_break_a_program(verdict_on):
    main = """
        import copy, io, pickle
        from torch.utils.checkpoint import checkpoint

        model = nn.Sequential(nn.LazyLinear(4), nn.BatchNorm1d(4), nn.Linear(4, 2)).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        for (x,) in DataLoader(TensorDataset(torch.randn(8, 3)), batch_size=4, num_workers=2):
            x = x.to(device)
            model(x).sum().backward()
            checkpoint(model, x, use_reentrant=False).sum().backward()
            optimizer.step()
        model.eval()
        for version in (copy.deepcopy(model), torch.fx.symbolic_trace(model), torch.compile(model)):
            version(x)
        torch.vmap(model[2])(torch.ones(3, 4, device=device))
        model, x = pickle.loads(pickle.dumps(model.cpu())), x.cpu()
        torch.jit.save(torch.jit.script(model), "scripted.pt")
        torch.jit.trace(model, x).save("traced.pt")
        torch.jit.load("traced.pt")(x)
        torch.export.export(model, (x,))
        nn.Linear(3, 2, device="meta")(x.to("meta"))
    """
    assert verdict_on(main, *HARMLESS, max_steps=1).status is Status.VERIFIED


def test_max_steps_cuts_each_loader(project, quick_python):
    main = """
        loader = DataLoader(range(10**9), batch_size=2)
        print(len(loader), [sum(1 for _ in loader) for epoch in range(2)])
    """
    write_tree(project, program(main))
    with Runner(discover([project]), RunOptions(f"{quick_python} main.py", max_steps=3)) as runner:
        assert runner.run(Change(), Device.CPU).stdout == "3 [3, 3]\n"


@pytest.mark.parametrize(
    ("new", "expected"), [(".to(device)", set()), (".cpu()", {Kind.FAULT_REMAINS})]
)
def test_the_path_for_a_real_gpu(new, expected, project, quick_python, tmp_path):
    """An outer simulation stands in for the GPU: devfix gets no record from it."""
    write_tree(project, program(UNMOVED))
    before = (project / "main.py").read_bytes()
    edit = FileEdit(
        project / "main.py", before, before.replace(b"x = x\n", f"x = x{new}\n".encode())
    )
    machine = simulated_environment(Settings(), tmp_path / "machine")
    options = RunOptions(f"{quick_python} main.py", Device.REAL, environment=machine)
    with Runner(discover([project]), options) as runner:
        verdict = judge(runner, Change((edit,)))
    assert [row.device for row in verdict.rows] == [Device.CPU, Device.REAL]
    assert verdict.rows[1].before.faults == 1
    assert kinds(verdict) == expected


def test_a_real_gpu_that_is_missing(project, quick_python, tmp_path):
    write_tree(project, program(TRAINING))
    machine = simulated_environment(Settings(gpus=0), tmp_path / "machine")
    options = RunOptions(f"{quick_python} main.py", Device.REAL, environment=machine)
    with (
        Runner(discover([project]), options) as runner,
        pytest.raises(CannotVerify, match="no GPU"),
    ):
        judge(runner, Change())
