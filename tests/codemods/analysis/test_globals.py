"""A module's variables, as a script leaves them and as a function may find them."""

from tests.codemods.analysis.revealing import assert_reveals
from tests.support import cases, findings

SETTINGS = """
    fixed = torch.device("cuda:1")
    late = None
    target = torch.device("cpu")
    def choose():
        global target
        target = torch.device("cuda:2")
"""


@cases(
    {
        "set once": """
            from settings import fixed
            def f():
                reveal(torch.ones(3).to(fixed))  # cuda:1
        """,
        "None at first is not the CPU": """
            import settings
            def f():
                reveal(torch.ones(3).to(settings.late))  # some device
        """,
        "a script sets it": """
            import settings
            settings.late = torch.device("cuda:3")
            reveal(torch.ones(3).to(settings.late))  # cuda:3
        """,
        "rebound, in a function": """
            import settings
            def f():
                reveal(torch.ones(3).to(settings.target))  # some device
        """,
        "rebound, in a script": """
            import settings
            reveal(settings.target)  # cpu
            settings.choose()
            reveal(settings.target)  # cuda:2
        """,
    }
)
def test_a_variable_of_another_file(case):
    assert_reveals(case, settings=SETTINGS)


def test_star_imports_obey_all_and_the_last_one_wins():
    assert_reveals(
        """
        from first import *
        from second import *
        reveal(both)  # cuda:2
        reveal(unlisted)  # cuda:1
        reveal(_private)  # unknown
        """,
        first="both = unlisted = _private = torch.ones(3).cuda(1)",
        second="__all__ = ['both']\nboth = unlisted = torch.ones(3).cuda(2)",
    )


def test_circular_imports():
    assert_reveals(
        """
        import left, right
        reveal(left.other())  # cuda:2
        reveal(right.other())  # cuda:1
        reveal(left.nowhere)  # unknown
        """,
        left="""
            import right
            from right import nowhere
            own = torch.ones(3).cuda(1)
            def other():
                return right.own
        """,
        right="""
            import left
            from left import nowhere
            own = torch.ones(3).cuda(2)
            def other():
                return left.own
        """,
    )


DECODER = """\
import torch
from torch import nn
from zoo import Generator

class Decoder(Generator):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 3))

    def draw(self, count: int, run_device: int):
        return self.layers(torch.randn(count, 6).to(run_device))
"""
MODULE = "from torch import nn\nclass Generator(nn.Module):\n    pass\n"


@cases(
    {
        "a module": (MODULE, DECODER, []),
        "an unknown class": ("from elsewhere import Generator\n", DECODER, []),
        "a name that nothing defines": ("", DECODER, []),
        "no module": (
            "class Generator: ...",
            f"{DECODER}Decoder().draw(1, 0)",
            ["module-not-moved"],
        ),
        "a fault": (MODULE, DECODER.replace(".to(run_device)", ""), ["tensor-on-cpu"]),
    }
)
def test_a_base_class_from_the_package_that_is_being_imported(case):
    base, decoder, rules = case
    files = {
        "zoo/__init__.py": "from .base import *\nfrom .decoder import *\n",
        "zoo/base.py": base,
        "zoo/decoder.py": decoder,
    }
    assert [finding.rule for finding in findings(files)] == rules
