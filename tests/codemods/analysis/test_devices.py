"""Devices as terms, and which of them conflict."""

import pytest

from codemods import Site
from codemods.devices.solver import Relation, relation
from codemods.devices.terms import (
    CPU,
    CURRENT_GPU,
    FIRST_GPU,
    USUAL_DEVICE,
    Input,
    Named,
    Special,
    Variable,
    Witnessed,
    parse,
)
from tests.codemods.analysis.revealing import assert_reveals
from tests.support import cases, findings, program

SITE = Site.whole_file("main.py")
RANK = Variable(1, SITE)


@cases(
    {
        "named": """
            reveal(torch.ones(3))  # cpu
            reveal(torch.ones(3).cuda())  # cuda:0
            reveal(torch.ones(3).cuda(1))  # cuda:1
            reveal(torch.ones(3, device="cuda:1"))  # cuda:1
            reveal(torch.ones(3).to(torch.device("cuda", 2)))  # cuda:2
            reveal(torch.ones(3).to("mps"))  # mps:0
            reveal(torch.ones(3).cuda().cpu())  # cpu
            reveal(torch.ones(3).cuda(1).to(torch.float16))  # cuda:1
        """,
        "followed": """
            rows = torch.ones(3, device="cuda:1")
            reveal(rows.device)  # cuda:1
            reveal(torch.zeros_like(rows))  # cuda:1
            reveal(rows.new_zeros(2))  # cuda:1
            reveal(torch.ones(3).to(rows))  # cuda:1
            reveal(rows * torch.tensor(2.0))  # cuda:1
            reveal(torch.ones(rows.shape))  # cpu
        """,
        "chosen by the hardware": """
            reveal(device)  # cuda:0 else cpu
            reveal(torch.ones(3).to(device))  # cuda:0 else cpu
            name = "cpu" if not torch.cuda.is_available() else "cuda:1"
            reveal(torch.device(name))  # cuda:1 else cpu
            rows = torch.ones(3)
            if torch.cuda.is_available():
                rows = rows.cuda()
            reveal(rows)  # cuda:0 else cpu
        """,
        "a module moves in place, and a tensor does not": """
            layer, rows = nn.Linear(3, 3), torch.ones(3)
            reveal(layer.weight)  # cpu
            layer.cuda(1)
            rows.cuda(1)
            reveal(layer.weight)  # cuda:1
            reveal(rows)  # cpu
        """,
        "the default device": """
            before = torch.ones(3)
            torch.set_default_device("cuda:1")
            reveal(before)  # cpu
            reveal(torch.ones(3))  # default
            reveal(nn.Linear(3, 3))  # default
            reveal(torch.ones(3, device="cpu"))  # cpu
            reveal(torch.from_numpy(np.ones(3)))  # cpu
        """,
        "the default device of a block": """
            with torch.device("cuda:1"):
                reveal(torch.ones(3))  # cuda:1
            reveal(torch.ones(3))  # cpu
        """,
        "unknown is not the CPU": """
            import elsewhere
            reveal(elsewhere.load())  # unknown
            reveal(elsewhere.place(torch.ones(3)))  # unknown
            reveal(undefined)  # unknown
        """,
    }
)
def test_the_device_at_a_line(case):
    assert_reveals(case)


def test_a_wrong_comment_fails():
    with pytest.raises(AssertionError, match="is 'cpu', not 'cuda:0'"):
        assert_reveals("reveal(torch.ones(3))  # cuda:0")


@cases(
    {
        "one GPU, two spellings": (parse("cuda"), parse("cuda:0"), Relation.SAME),
        "two GPUs": (parse("cuda:0"), parse("cuda:1"), Relation.DIFFERENT),
        "two backends": (parse("cuda"), parse("mps"), Relation.DIFFERENT),
        "the CPU and a GPU": (CPU, FIRST_GPU, Relation.DIFFERENT),
        "a choice and its GPU": (USUAL_DEVICE, FIRST_GPU, Relation.SAME),
        "a choice and its fallback": (USUAL_DEVICE, CPU, Relation.DIFFERENT),
        "a witnessed GPU": (Witnessed("cuda:1"), FIRST_GPU, Relation.DIFFERENT),
        "a computed number": (Named("cuda", RANK), FIRST_GPU, Relation.DEPENDS),
        "one computed number": (Named("cuda", RANK), Named("cuda", RANK), Relation.SAME),
        "the current GPU": (CURRENT_GPU, parse("cuda:1"), Relation.UNKNOWN),
        "the default device": (Special.DEFAULT, CPU, Relation.UNKNOWN),
        "two inputs": (Input(SITE, ("a",)), Input(SITE, ("b",)), Relation.UNKNOWN),
        "two unknowns": (Special.UNKNOWN, Special.UNKNOWN, Relation.UNKNOWN),
    }
)
def test_the_solver(case):
    first, second, expected = case
    assert (relation(first, second), relation(second, first)) == (expected, expected)


def on_two_gpus(text):
    found = findings(program(text, device=False), "wrong-gpu")
    return [(each.category, each.fix) for each in found]


@cases(
    {
        "two tensors": "torch.ones(3).to('cuda:0') + torch.ones(3).to('cuda:1')",
        "by number": "torch.ones(3).cuda(0) + torch.ones(3).cuda(1)",
        "factories": "torch.ones(3, device='cuda:0') + torch.ones(3, device='cuda:1')",
        "a layer": "nn.Linear(3, 3).to('cuda:1')(torch.ones(3).to('cuda:0'))",
        "in a callee": """
            def add(a, b):
                return a + b
            add(torch.ones(3).cuda(0), torch.ones(3).cuda(1))
        """,
    }
)
def test_two_numbered_gpus_crash(case):
    assert on_two_gpus(case) == [("crash", None)]


@cases(
    {
        "a move in between": """
            first, second = nn.Linear(3, 3).to("cuda:0"), nn.Linear(3, 3).to("cuda:1")
            second(first(torch.ones(3).to("cuda:0")).to("cuda:1"))
        """,
        "one name for both": """
            gpu = torch.device("cuda:1")
            nn.Linear(3, 3).to(gpu)(torch.ones(3).to(gpu))
        """,
        "two spellings of one": "torch.ones(3).cuda(1) + torch.ones(3).to('cuda:1')",
        "set_device": """
            torch.cuda.set_device(1)
            torch.ones(3).to("cuda") + torch.ones(3).to("cuda:1")
            torch.ones(3).cuda() + torch.ones(3).to("cuda:1")
        """,
        "a copy": "torch.ones(3).cuda(0).copy_(torch.ones(3).cuda(1))",
        "they never meet": "print(torch.ones(3).cuda(0), torch.ones(3).cuda(1))",
        "a number that the user gives": """
            torch.ones(3).cuda(int(input())) + torch.ones(3).cuda(1)
        """,
    }
)
def test_near_misses_of_two_gpus(case):
    assert on_two_gpus(case) == []
