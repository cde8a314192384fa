from dataclasses import replace

from devfix.observer import Observations
from devfix.simulator import Record
from devfix.verify import Change, Device, Run
from devfix.verify.values import compare_values
from tests.support import cases


def printing(text):
    return Run(Change(), Device.CPU, False, 0, text, "", [], {}, Record((), (), ()), Observations())


def differences(before, after, *again):
    repeats = [(printing(before), printing(text)) for text in again]
    return list(map(str, compare_values(printing(before), printing(after), repeats).differences))


@cases(
    {
        "last digit": ("loss 0.1234", "loss 0.1235"),
        "exponent": ("loss 1.234e-05", "loss 1.235e-05"),
        "negative zero": ("loss 0.000", "loss -0.000"),
        "not a number": ("loss nan", "loss nan"),
        "device": ("using cuda:0", "using cpu"),
        "tensor": ("tensor([1., 2.])", "tensor([1., 2.], device='cuda:0')"),
        "device object": (
            "Namespace(lr=1, on='cuda')",
            "Namespace(lr=1, on=device(type='cuda', index=0))",
        ),
        "device number": ("batch 3 on device -1", "batch 3 on device 0"),
        "words about the device": ("Using cuda device", "device: cuda:0"),
        "tensor type": ("torch.FloatTensor of 3", "torch.cuda.FloatTensor of 3"),
        "is_cuda": ("step 1 is_cuda=False", "step 1 is_cuda=True"),
        "wrapped tensor": (
            "tensor([1., 2.], dtype=torch.float64)",
            "tensor([1., 2.], device='cuda:0',\n       dtype=torch.float64)",
        ),
        "device on a line of its own": ("tensor([1.])", "tensor([1.],\n       device='cuda:0')"),
        "named timing": (
            "{'train_runtime': '0.61', 'loss': 1}",
            "{'train_runtime': '0.9', 'loss': 1}",
        ),
        "duration": ("3 passed in 0.12s", "3 passed in 1.5s"),
        "rate": ("[00:01<00:00, 31.5it/s]", "[00:02<00:00, 2.1s/it]"),
        "memory": ("peak 120 MiB", "peak 90 MiB"),
        "line number": ("main.py:12: note", "main.py:13: note"),
        "warning": ("m.py:3: UserWarning: slow\n  x = f(x)\nloss 1\n", "loss 1\n"),
        "pytest's warnings": (
            "=== warnings summary ===\nt.py::a\n    x = f(x)\n=== 1 passed, 1 warning in 9s ===",
            "====== 1 passed in 10.0s ======",
        ),
        "coverage": (
            "=== tests coverage ===\nm.py 10 0 100%\n1 passed",
            "=== tests coverage ===\nm.py 12 0 100%\n1 passed",
        ),
        "order of processes": ("a 1\nb 2", "b 2\na 1"),
        "progress bar": ("10%\r50%\r100%", "30%\r100%"),
    }
)
def test_equal(case):
    assert differences(*case) == []


@cases(
    {
        "third digit": ("loss 0.1234", "loss 0.1244"),
        "coarse figure": ("accuracy 0.5", "accuracy 0.6"),
        "sign": ("reward 1.5", "reward -1.5"),
        "large count": ("parameters 1000000", "parameters 1000001"),
        "not a number": ("loss 0.5", "loss nan"),
        "label": ("it is a cat", "it is a dog"),
        "fewer tests": (
            "= warnings summary =\nx\n2 passed\n",
            "= warnings summary =\nx\n1 passed\n",
        ),
        "label of a device that is no GPU": ("device a is healthy", "device a is faulty"),
        "a null character": ("token \0", "token 7"),
        "fewer steps": ("step 1\nstep 2", "step 1"),
        "more steps": ("step 1", "step 1\nstep 2"),
        "beside a device": ("loss 0.5 on cpu", "loss 0.6 on cuda:0"),
        "beside a named timing": ("runtime: 2.5, loss: 1", "runtime: 2.5, loss: 2"),
        "after the word device": ("loss per device: 0.25", "loss per device: 1.25"),
        "beside a duration": ("0.5 in 3s", "0.6 in 3s"),
        "before a word in s": ("12 samples", "13 samples"),
    }
)
def test_unequal(case):
    assert len(differences(*case)) == 1


def test_only_the_last_state_of_a_progress_bar_on_stderr_counts():
    def bar(*states):
        shown = (f"\reval: {n * 25}%|##| {n}/4 [00:0{n}<00:00, 9.1it/s, {s}]" for n, s in states)
        return replace(printing(""), stderr="".join(shown) + "\nwarning in process 12\n")

    before = bar((1, "acc=0.1"), (4, "acc=0.5"))
    assert compare_values(before, bar((3, "acc=0.3"), (4, "acc=0.5"))).differences == []
    assert len(compare_values(before, bar((4, "acc=0.75"))).differences) == 1


def test_a_difference_quotes_both_lines():
    assert differences("loss 1.0", "loss 2.0") == ["in the output, `loss 1.0` became `loss 2.0`"]


def test_a_column_that_varies_once_is_unstable_in_every_row():
    assert differences("t 1 x 5\nt 1 x 6", "t 1 x 5\nt 2 x 6", "t 3 x 5\nt 1 x 6") == []
    assert differences("t 1 x 5\nt 1 x 6", "t 1 x 5\nt 2 x 7", "t 3 x 5\nt 1 x 6") != []
