"""Code without a caller in sight: where a finding is `latent`, and where there is none."""

from textwrap import dedent

from tests.support import cases, findings, program

IMPORTS = """\
from dataclasses import dataclass
from typing import List, Optional
from torch import zeros as blank
"""
# A function with its fault on the marked line, and the replacement that makes it right.
ONE_LINERS = {
    "a method's result": (
        """
        def offsets(counts):
            ends = counts.cumsum(0)
            return torch.cat([torch.zeros(1), ends[:-1]])  # fault
        """,
        ("torch.zeros", "ends.new_zeros"),
    ),
    "one of several results": (
        """
        def group_starts(keys: torch.Tensor):
            _, counts = torch.unique(keys, return_counts=True)
            return torch.cat((torch.tensor([0]), counts.cumsum(0)[:-1]))  # fault
        """,
        ("[0]", "[0], device=keys.device"),
    ),
    "an output": (
        """
        def largest(x: torch.Tensor, values: torch.Tensor):
            places = torch.empty(3, dtype=torch.long)  # fault
            return torch.topk(x, 3, out=(values, places))
        """,
        ("torch.empty", "x.new_empty"),
    ),
    "one branch": (
        """
        def smooth(image: torch.Tensor, size: int, flat: bool):
            if not flat:
                kernel = torch.rand(1, 1, size, size, device=image.device)
            if flat:
                kernel = torch.ones(1, 1, size, size) / size**2  # fault
            return F.conv2d(image, kernel)
        """,
        ("torch.ones", "image.new_ones"),
    ),
    "optional": (
        """
        def optional(x: Optional[torch.Tensor]):
            if x is None:
                return None
            return x + torch.ones(3)  # fault
        """,
        ("torch.Tensor", "float"),
    ),
    "quoted": (
        "def quoted(x: 'torch.Tensor'):\n    return x + torch.ones(3)  # fault",
        ("torch.Tensor", "np.ndarray"),
    ),
    "listed": (
        "def listed(xs: List[torch.Tensor]):\n    return xs[0] + torch.ones(3)  # fault",
        ("xs[0]", "len(xs)"),
    ),
    "aliased": (
        "def aliased(x: torch.Tensor):\n    return x + blank(3)  # fault",
        ("(3)", "(3, device=x.device)"),
    ),
    "commented": (
        "def f(x: torch.Tensor):\n    return x + torch.ones(3)  # pass device=x.device  # fault",
        ("(3)", "(3).to(x)"),
    ),
    "two on a line": (
        """
        def two_on_a_line(x: torch.Tensor):
            return x[torch.arange(3, device=x.device)] * torch.arange(3)  # fault
        """,
        (", device=x.device)] * torch.arange(3)", ")] * torch.arange(3, device=x.device)"),
    ),
    "used later": (
        """
        def used_later(x):
            shifted = x + torch.arange(4)  # fault
            return shifted * x.softmax(-1)
        """,
        (" * x.softmax(-1)", ""),
    ),
    "plain": (
        "def plain(x: torch.Tensor):\n    return x + torch.ones(3)  # fault",
        ("ones(3)", "tensor(3.0)"),
    ),
    "a field": (
        """
        @dataclass
        class Box:
            corners: torch.Tensor
            def shifted(self):
                return self.corners + torch.ones(4)  # fault
        """,
        ("self.corners", "self.corners.cpu()"),
    ),
    "a given layer": (
        """
        class Scorer(torch.nn.Module):
            def __init__(self, encoder):
                super().__init__()
                self.encoder = encoder
            def score(self, text):
                return self.encoder(text) * torch.linspace(0, 1, 8)  # fault
        """,
        ("self.encoder(text)", "self.encoder(text).cpu()"),
    ),
}


def library(text):
    return program(IMPORTS + dedent(text), device=False)


def categories(files):
    return [finding.category for finding in findings(files)]


@cases(ONE_LINERS)
def test_a_fault_in_a_line_is_latent(case):
    files = library(case[0])
    [finding] = findings(files)
    assert finding.category == "latent"
    assert files["main.py"].splitlines()[finding.site.line - 1].endswith("# fault")


@cases(ONE_LINERS)
def test_its_near_miss_is_not_reported(case):
    text, replacement = case
    assert findings(library(text.replace(*replacement))) == []


def test_assigning_to_a_slice_copies_between_devices():
    text = """
        def pad_rows(rows, count):
            padded = torch.full((count, rows.size(1)), -1.0)
            padded[: rows.size(0)] = rows
            return padded
    """
    assert findings(library(text)) == []


HELPER = "def shifted(x: torch.Tensor):\n    return x + torch.ones(3)\n"
NET = """
class Net(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.weight = nn.Parameter({start})
    def forward(self, x):
        return {result}
def indirect(x):
    return shifted(x)
"""


@cases(
    {
        "only the constructor": ("shifted(start)", "x", []),
        "only the constructor, through another helper": ("indirect(start)", "x", []),
        "forward too": ("shifted(start)", "shifted(x)", ["latent"]),
        "forward, through another helper": ("shifted(start)", "indirect(x)", ["latent"]),
    }
)
def test_a_helper_of_a_constructor_runs_before_any_move(case):
    start, result, expected = case
    net = NET if "indirect" in start + result else NET.partition("def indirect")[0]
    assert categories(library(HELPER + net.format(start=start, result=result))) == expected


@cases(
    {
        "PIL": ("from PIL import Image\n", []),
        "OpenCV": ("import cv2\n", []),
        "only a comment": ("# import cv2\n", ["latent"]),
        "beside a module": ("import cv2\nclass Net(nn.Module):\n    pass\n", ["latent"]),
        "beside a device": ("import cv2\ndef where(x):\n    return x.device\n", ["latent"]),
    }
)
def test_a_file_that_prepares_images_is_for_the_cpu(case):
    assert categories(library(case[0] + HELPER)) == case[1]


CHECK = "def {name}(x: torch.Tensor):\n    assert add(x, torch.ones(3)).any()\n"


@cases(
    {
        "a test": (CHECK.format(name="test_add"), []),
        "a file of tests": ("import pytest\n" + CHECK.format(name="check"), []),
        "no test": (CHECK.format(name="check"), ["latent"]),
        "a test on a GPU": (
            "def test_add():\n    add(torch.ones(3).to(device), torch.ones(3))\n",
            ["crash"],
        ),
    }
)
def test_a_meeting_that_only_tests_reach(case):
    files = program(f"from ops import add\n{case[0]}", ops="def add(a, b):\n    return a + b\n")
    assert categories(files) == case[1]


OWN_MOVE = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.mean = torch.ones(3)
        self.other = torch.ones(3)
    def {method}(self, *args):
        self.{moved} = self.{moved}.{method}(*args)
        return super().{method}(*args)
    def forward(self, x):
        return self.layer(x) - self.mean
"""


@cases(
    {
        "to": ("to", ""),
        "cuda": ("cuda", ""),
        "to, in a script": ("to", "Net().to(device)(torch.ones(3, device=device))"),
        "cuda, in a script": ("cuda", "Net().cuda()(torch.ones(3).cuda())"),
    }
)
def test_an_attribute_that_the_class_moves_itself(case):
    def rules(moved):
        files = program(OWN_MOVE.format(method=case[0], moved=moved) + case[1])
        return [each.rule for each in findings(files) if each.category != "portability"]

    assert rules("mean") == []
    assert rules("other") == ["unregistered-tensor"]


TRANSFORMERS = """\
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("some-model")
model = AutoModelForCausalLM.from_pretrained("some-model").to("cuda")
inputs = tokenizer("Hi", return_tensors="pt")
print(model(**inputs).logits.shape)
"""


@cases(
    {
        "as it is": (TRANSFORMERS, ["portability", "crash"]),
        "with the word in a comment": (f"# torch\n{TRANSFORMERS}", ["portability", "crash"]),
        "inputs moved": (TRANSFORMERS.replace('"pt")', '"pt").to(model.device)'), ["portability"]),
        "all on the CPU": (TRANSFORMERS.replace('.to("cuda")', ""), []),
    }
)
def test_a_file_that_never_names_torch(case):
    assert categories({"main.py": case[0]}) == case[1]


def test_an_output_is_not_replaced_by_a_copy():
    text = "def twice(x: torch.Tensor):\n    out = torch.empty(3)\n    torch.mul(x, 2, out=out)\n"
    [finding] = findings(library(text))
    assert finding.fix is None


PAIRS = """
import torchvision
class Pairs({base}):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*torchvision.models.resnet18().children())
        self.embed = nn.Linear(4, 4)

    def loss(self, views, target: torch.Tensor):
        for feature in [self.embed(self.body(view)) for view in views]:
            yield feature - target
"""


@cases(
    {
        "a base from a library": ("import lib\n", "lib.Base", {}),
        "a base that cannot be told": ("import lib\n", "lib.pick()", {}),
        "a folder named like the library": (
            "import pytorch_lightning as pl\n",
            "pl.LightningModule",
            {"pytorch_lightning/example.py": ""},
        ),
    }
)
def test_layers_under_an_unseen_base_are_not_taken_to_stay_on_the_cpu(case):
    imports, base, others = case
    assert findings(library(imports + PAIRS.format(base=base)) | others) == []


def test_a_plain_folder_does_not_hide_the_library_of_its_name():
    files = {"main.py": TRANSFORMERS, "transformers/example.py": ""}
    assert categories(files) == ["portability", "crash"]


FIRST_DEVICE = """
import lib
def convert(value, device=None):
    if torch.is_tensor(value):
        device = value.device
    return torch.tensor([value], device=device)
print(convert({value}) - torch.eye(1))
"""


@cases(
    {
        "a number": ("len(lib.xs)", []),
        "something unknown": ("lib.value()", []),
        "a tensor on the device": ("torch.ones(1, device=device)", ["crash"]),
    }
)
def test_the_device_of_a_value_that_is_tested_for_its_type(case):
    assert categories(program(FIRST_DEVICE.format(value=case[0]))) == case[1]


OPTIONAL_DEVICE = """
def rotation(order, angle, device=None):
    if torch.is_tensor(angle) and device is None:
        device = angle.device
    return torch.tensor([order], device=device)
"""


def test_a_device_that_is_left_out_and_not_found_is_the_default_one():
    text = "def unit(order):\n    return rotation(order, 0.5) - torch.eye(1)\n"
    assert findings(library(OPTIONAL_DEVICE + text)) == []
