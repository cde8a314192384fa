"""The word "verified" is kept for edits that ran, and whose results were compared."""

import pytest

from devfix.errors import CannotVerify
from devfix.report.verdict_text import conclusion
from devfix.verify import Kind, Status, execution
from tests.support import cases

MODEL = """
import contextlib, logging, os, sys, time
model = nn.Linear(4, 2).to(device)
x = torch.ones(3, 4)
"""
MOVED = MODEL + "x = x.to(device)\n"
MOVE = ("x = torch.ones(3, 4)\n", "x = torch.ones(3, 4)\nx = x.to(device)\n")


def kinds(verdict):
    return {problem.kind for problem in verdict.problems}


@cases(
    {
        "evaluation": "with torch.no_grad(): model(x)",
        "checkpoint": "torch.save(model.state_dict(), os.devnull)",
        "file in an unknown format": "open('model.onnx', 'wb').write(b'x')",
        "one more call": "model(x)",
    }
)
def test_work_that_vanishes_is_a_change(case, verdict_on):
    main = f"{MOVED}for _ in range(40): model(x)\n{case}  # gone\n"
    assert kinds(verdict_on(main, f"{case}  # gone\n", "")) == {Kind.VALUES_CHANGED}


def test_a_layer_without_weights_may_become_a_function(verdict_on):
    verdict = verdict_on(MOVED + "print(nn.ReLU()(model(x)))", "nn.ReLU()", "F.relu")
    assert verdict.status is Status.VERIFIED


@cases(
    {
        "except": "try:\n    y = y * torch.ones(2)\nexcept RuntimeError:\n    pass",
        "suppress": "with contextlib.suppress(Exception):\n    y = y * torch.ones(2)",
    }
)
@pytest.mark.parametrize("is_first", [True, False])
def test_a_fault_that_is_caught_is_not_mended(case, is_first, verdict_on):
    start = "y = model(x.to(device))\n"
    old = (start if is_first else "y = model(x)\n") + "y = y * torch.ones(2)"
    assert kinds(verdict_on(MODEL + old, old, start + case)) == {Kind.FAULT_HIDDEN}


def test_a_wider_handler_hides_a_fault(verdict_on):
    main = MODEL + "ignored = KeyError\ntry:\n    print(model(x))\nexcept ignored:\n    pass"
    assert Kind.FAULT_HIDDEN in kinds(verdict_on(main, "= KeyError", "= RuntimeError"))


def test_a_fault_that_the_program_catches_on_purpose_is_not_the_edits(verdict_on):
    main = MODEL + "y = model(x).detach()\ntry:\n    y.numpy()\nexcept TypeError:\n    pass"
    assert verdict_on(main, *MOVE).status is Status.VERIFIED


def test_a_program_may_not_pass_on_the_cpu_by_doing_nothing(verdict_on):
    main = MODEL + "print(model.cuda()(x.cuda()))"
    verdict = verdict_on(main, "print(", "torch.cuda.is_available() or sys.exit()\nprint(")
    assert "runs no layer" in verdict.problems[0].message


def test_the_input_may_not_come_to_a_model_that_was_left_behind(verdict_on):
    main = "model = nn.Linear(4, 2)\nprint(model(torch.ones(4, device=device)))"
    assert kinds(verdict_on(main, ", device=device", "")) == {Kind.STAYS_ON_CPU}
    assert verdict_on(main, "(4, 2)", "(4, 2).to(device)").status is Status.VERIFIED


def test_one_layer_that_is_left_behind_may_be_meant_so(verdict_on):
    verdict = verdict_on(MOVED + "print(nn.Linear(2, 1)(model(x)))", "model(x)", "model(x).cpu()")
    assert verdict.status is Status.PARTLY_VERIFIED
    assert "left on the CPU" in conclusion(verdict)


def test_the_verdict_says_how_much_was_compared(verdict_on):
    main = MODEL + "print(model(x).sum().item())\nprint(2)\nnp.save('x.npy', np.ones(2))"
    ending = "no change. That covers 1 tensor, 2 lines of output and 1 file."
    assert conclusion(verdict_on(main, *MOVE)).endswith(ending)


@cases(
    {
        "no result": ("y = x * torch.ones(4, device=device)", "shows no result"),
        "random layers": ("model(x * int.from_bytes(os.urandom(2), 'big'))", "vary from run"),
        "a seed from the clock": (
            "np.random.seed(int(time.time()))\nprint('step 1', np.random.rand())",
            "vary from run",
        ),
        "random seed": (
            "torch.seed()\nprint('step 1', (x * torch.rand(4, device=device)).sum().item())",
            "vary from run",
        ),
    }
)
def test_nothing_compared_is_not_verified(case, verdict_on):
    verdict = verdict_on(MODEL + case[0], *MOVE)
    assert verdict.status is Status.PARTLY_VERIFIED
    assert case[1] in conclusion(verdict)


@cases(
    {
        "conditional": ("y = x if len(x) else {}", Status.NOT_EXERCISED),
        "short circuit": ("y = len(x) or {}", Status.NOT_EXERCISED),
        "lambda": ("y = lambda: {}", Status.NOT_EXERCISED),
        "empty comprehension": ("y = [{} for _ in ()]", Status.NOT_EXERCISED),
        "one-line if": ("if not len(x): y = {}", Status.NOT_EXERCISED),
        "side that is taken": ("y = {} if len(x) else x", Status.VERIFIED),
        "side that CUDA takes": ("y = {} if x.is_cuda else x", Status.VERIFIED),
        "lambda that is called": ("y = (lambda: {})()", Status.VERIFIED),
        "comprehension": ("y = [\n    {}\n    for _ in x\n]", Status.VERIFIED),
    }
)
def test_an_edit_that_its_line_skips_has_not_run(case, verdict_on):
    main = f"{MOVED}print(model(x))\n{case[0].format('x + 0')}"
    assert verdict_on(main, "x + 0", "x.cpu() + 0").status is case[1]


@cases(
    {
        "in a log's format": (
            "logging.basicConfig(stream=sys.stdout, format='%(lineno)3d | %(message)s')\n"
            "logging.warning('sum %.4f', model(x).sum())"
        ),
        "in a log file": (
            "logging.basicConfig(filename='run.log', format='%(module)s-%(lineno)d %(message)s')\n"
            "logging.warning('sum %.4f', model(x).sum())"
        ),
        "printed": "print(f'__main__:run:{sys._getframe().f_lineno} -', model(x).sum().item())",
    }
)
def test_a_shifted_line_number_is_no_change(case, verdict_on):
    assert verdict_on(MODEL + case, *MOVE).status is Status.VERIFIED


@pytest.mark.parametrize("show", ["print('correct %d' % {})", "logging.warning('correct %d', {})"])
def test_a_count_that_grows_like_a_line_number_is_a_change(show, verdict_on):
    main = MODEL + "model(x)\n" + show.format("sys._getframe().f_lineno")
    assert kinds(verdict_on(main, *MOVE)) == {Kind.VALUES_CHANGED}


def test_a_program_may_show_or_keep_its_own_source(verdict_on):
    main = MODEL + "code = open(__file__).read()\nprint(model(x), code)\n"
    main += "open('kept.py', 'w').write(code)"
    verdict = verdict_on(main, "x = torch.ones(3, 4)\n", "x = torch.ones(3, 4, device=device)\n")
    assert verdict.status is Status.VERIFIED


CHECK = """
def score(a, b):
    if len({each.device for each in (a, b)}) > 1 or len(a) > 3:
        raise KeyError("unusable")
    return (a - b).sum().item()
print(score(model(torch.ones(3, 4, device=device)), x[:, :2]))
"""


def test_a_check_of_the_programs_own_is_a_device_fault(verdict_on):
    verdict = verdict_on(MODEL + CHECK)
    assert [(each.kind, each.place.text) for each in verdict.problems] == [
        (Kind.FAULT_REMAINS, 'raise KeyError("unusable")')
    ]
    assert verdict_on(MODEL + CHECK, *MOVE).status is Status.VERIFIED


def test_past_such_a_check_the_values_are_held_to_the_cpus(verdict_on):
    verdict = verdict_on(MODEL + CHECK, MOVE[0], MOVE[1] + "x = x * (1 + x.is_cuda)\n")
    assert verdict.status is Status.PARTLY_VERIFIED


def test_a_check_that_fails_on_the_cpu_too_is_no_device_fault(verdict_on):
    with pytest.raises(CannotVerify, match="not over a device fault: KeyError"):
        verdict_on(MOVED + CHECK.replace("> 3", "> 2"))


@cases(
    {
        "a mode": (
            "nn.Sequential(model, nn.Dropout()).eval()(x)",
            ".eval()",
            "",
            Kind.VALUES_CHANGED,
        ),
        "the later calls of a layer": (
            "model(x)\nmodel(x * 2)",
            "model(x * 2)",
            "model.cpu()(x.cpu() * 2)",
            Kind.STAYS_ON_CPU,
        ),
        "a child whose status is ignored": (
            "print(x)\nos.system(sys.executable + ' -c pass')",
            "-c pass",
            "-c undefined",
            Kind.NEW_FAILURE,
        ),
    }
)
def test_a_change_that_no_printed_value_shows(case, verdict_on):
    main, old, new, kind = case
    assert kinds(verdict_on(MOVED + main, old, new)) == {kind}


def test_devfix_seeds_with_no_number_that_a_program_would_pick(verdict_on):
    main = "own = torch.Generator().manual_seed(0)\nprint(torch.rand(2, generator=own))"
    assert kinds(verdict_on(main, ", generator=own", "")) == {Kind.VALUES_CHANGED}


def test_where_the_original_fails_the_values_are_held_to_the_other_device(verdict_on):
    main = MODEL + "x = x.cuda() * 2\nprint(model(x))"
    assert verdict_on(main, ".cuda()", ".to(device)").status is Status.VERIFIED
    lazy = verdict_on(main, "x.cuda() * 2", "x.cuda() * 2 if device.type == 'cuda' else x")
    assert "the original fails on the CPU" in conclusion(lazy)


def test_output_that_is_cut_is_a_gap(verdict_on, monkeypatch):
    monkeypatch.setattr(execution, "_MAX_OUTPUT_BYTES", 100)
    verdict = verdict_on(MODEL + "print('a\\n' * 100, model(x).shape)", *MOVE)
    assert "only its end was compared" in conclusion(verdict)


def test_a_saved_tensor_that_moves_to_the_gpu_gets_a_warning(verdict_on):
    verdict = verdict_on(MODEL + "torch.save(x, 'x.pt')", *MOVE)
    assert verdict.status is Status.VERIFIED
    assert "needs a GPU or `map_location`" in verdict.warnings[0]
