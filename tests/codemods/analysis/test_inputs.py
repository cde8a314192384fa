"""What shows that an input from an unseen caller is a tensor: its annotation, or its uses."""

import pytest

from tests.codemods.analysis.revealing import assert_reveals
from tests.support import cases, findings, program

IMPORTS = """
from dataclasses import dataclass
from typing import Annotated, Optional, Union
from jaxtyping import Float
from torch import Tensor, Tensor as T
"""


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        ("torch.Tensor", "x", "device of x"),
        ("torch.LongTensor", "x", "device of x"),
        ("T", "x", "device of x"),
        ("'torch.Tensor'", "x", "device of x"),
        ("Optional[Tensor]", "x", "device of x"),
        ("Optional['Tensor']", "x", "device of x"),
        ("'Tensor | None'", "x", "device of x"),
        ("Annotated[Tensor, 'rows']", "x", "device of x"),
        ("Float[Tensor, 'batch width']", "x", "device of x"),
        ("list[Tensor]", "x[0]", "device of x[0]"),
        ("tuple[Tensor, ...]", "x[1]", "device of x[1]"),
        ("dict[str, Tensor]", "x['a']", "device of x['a']"),
        ("list[Tensor]", "x", "unknown"),
        ("dict[Tensor, int]", "x['a']", "unknown"),
        ("Union[Tensor, float]", "x", "unknown"),
        ("np.ndarray", "x", "unknown"),
        ("Float[np.ndarray, 'batch']", "x", "unknown"),
        ("'not ( an expression'", "x", "unknown"),
        ("float", "x", "unknown"),
    ],
)
def test_an_annotation(annotation, value, expected):
    assert_reveals(f"{IMPORTS}def f(x: {annotation}):\n    reveal({value})  # {expected}\n")


def test_the_fields_of_a_dataclass():
    assert_reveals("""
        from dataclasses import dataclass
        @dataclass
        class Box:
            corners: torch.Tensor
            scale: float
            def report(self):
                reveal(self.corners)  # device of corners
                reveal(self.scale)  # unknown
        reveal(Box(torch.ones(4).cuda(1), 2.0).corners)  # cuda:1
    """)


@cases(
    {
        "an earlier use": """
            def f(x):
                reveal(x)  # unknown
                x.softmax(-1)
                reveal(x)  # device of x
        """,
        "a later use": """
            def f(x):
                reveal(x + torch.ones(3))  # device of x
                return x.softmax(-1)
        """,
        "a use in a callee": """
            def normalise(rows):
                return rows.softmax(-1)
            def f(x):
                normalise(x)
                reveal(x)  # device of x
        """,
        "a method that arrays have too": """
            def f(x):
                x.reshape(-1)
                reveal(x)  # unknown
        """,
        "a use in one branch": """
            def f(x, flag):
                if flag:
                    x.softmax(-1)
                    reveal(x)  # device of x
                else:
                    reveal(x)  # unknown
        """,
    }
)
def test_evidence(case):
    assert_reveals(case)


@cases(
    {
        "no evidence": "def f(x):\n    return x + torch.ones(3)",
        "evidence on another input": "def f(x, y):\n    return x + torch.ones(3), y.softmax(0)",
        "a number": "def f(x: float):\n    return x + torch.ones(3)",
        "the name is rebound": """
            def f(x):
                y = x + torch.ones(3)
                x = y * 2
                return x.softmax(0)
        """,
    }
)
def test_without_evidence_nothing_is_reported(case):
    assert findings(program(case, device=False)) == []
