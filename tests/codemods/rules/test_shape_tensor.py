from tests.support import cases, changes, findings, program

RULE = "shape-tensor"
TABLE = "X = torch.randn(6, 4)\n"
WIDTH = TABLE + "n = torch.tensor(X.shape)[1].to(device)\n"


@cases(
    {
        "shape": ("torch.tensor(X.shape, dtype=int)[1].to(device)", "X.shape[1]"),
        "moved first": ("torch.tensor(X.size()).to(device)[-1]", "X.size()[-1]"),
        "len": ("torch.tensor(len(X), device=device)", "len(X)"),
        "size": ("torch.as_tensor(X.size(1)).cuda()", "X.size(1)"),
        "one entry": ("torch.tensor(X.shape[1], dtype=torch.long)", "X.shape[1]"),
    }
)
def test_spellings(case):
    old, new = case
    files = program(f"{TABLE}n = {old}\nnn.Linear(n, 2)\n")
    assert changes(files, RULE) == [f"-n = {old}", f"+n = {new}"]


@cases(
    {
        "range": "for i in range(n):\n    print(i)",
        "view": "X.view(-1, n)",
        "factory": "torch.zeros((2, n))",
        "slice": "X[:n]",
        "derived": "hidden = n * 2 + 1\nnn.Linear(hidden, n // 2)",
        "divisor": "X / n",
        "through a function": "def layer(size):\n    return nn.Linear(size, 1)\nlayer(n)",
    }
)
def test_uses_that_take_an_int(case):
    assert changes(program(WIDTH + case), RULE)[1:] == ["+n = X.shape[1]"]


@cases(
    {
        "unused": "",
        "method": "nn.Linear(n, 2)\nn.float()",
        "item": "nn.Linear(n.item(), 2)",
        "printed": "nn.Linear(n, 2)\nprint(n)",
        "formatted": "nn.Linear(n, 2)\nf'{n}'",
        "torch function": "nn.Linear(n, 2)\ntorch.sqrt(n)",
        "true division": "nn.Linear(n, 2)\nX * (1 / n)",
        "float factor": "nn.Linear(n, 2)\nX * (n * 0.1)",
        "library": "import lib\nnn.Linear(n, 2)\nlib.all_reduce(n)",
        "in a list": "nn.Linear(n, 2)\ntorch.stack([n, n])",
        "uncalled function": "nn.Linear(n, 2)\ndef show():\n    return n.item()",
        "returned": "nn.Linear(n, 2)\ndef width():\n    return n",
        "on a branch that is off": "nn.Linear(n, 2)\nif False:\n    n.cpu()",
    }
)
def test_near_misses(case):
    assert findings(program(WIDTH + case), RULE) == []


def test_a_float_tensor_is_not_a_size():
    assert findings(program(TABLE + "X / torch.tensor(len(X), dtype=torch.float)"), RULE) == []


NET = """
class Net(nn.Module):
    def __init__(self, X):
        super().__init__()
        self.rows = torch.tensor(X.shape)[0].to(device)
        self.width = torch.tensor(X.shape)[1].to(device)
        self.fc = nn.Linear(self.width, 2)
net = Net(torch.ones(3, 4))
"""


def test_an_unread_sibling_goes_along():
    assert [finding.subject for finding in findings(program(NET), RULE)] == [
        "X.shape[0]",
        "X.shape[1]",
    ]


def test_a_read_in_another_file_counts():
    files = program(NET, report="def describe(model):\n    return model.rows.item()\n")
    assert [f.subject for f in findings(files, RULE, targets=["main.py"])] == ["X.shape[1]"]


@cases(
    {
        "member": ("from torch import tensor as t", "t", 1),
        "in brackets": ("from torch import (\n    as_tensor as t,\n)", "t", 1),
        "around a comment": ("from torch import (tensor  # (\n    as t)", "t", 1),
        "not ASCII": ("from torch import tensor as 张量", "张量", 1),
        "bracketed": ("", "(torch.tensor  # wrap\n)", 1),
        "renamed elsewhere": ("from common import boxed as b", "b", 1),
        "module": ("import torch as th", "th.tensor", 1),
        "re-exported": ("import common", "common.torch.tensor", 1),
        "another library's": ("from lib import tensor", "tensor", 0),
        "the project's own": ("def tensor(a):\n    return a", "tensor", 0),
        "numpy": ("", "np.asarray", 0),
        "bound again": ("from torch import tensor\ntensor = wrap(tensor)", "tensor", 0),
    }
)
def test_the_wrapper_is_known_by_its_import(case):
    line, wrapper, count = case
    common = "from torch import tensor as boxed"
    files = program(f"{line}\n{TABLE}n = {wrapper}(len(X))\nrange(n)", common=common)
    assert len(findings(files, RULE)) == count


@cases(
    {
        "cast": "n = torch.tensor(len(X)).to(torch.float)\nX / n",
        "cast by a name": "kind = torch.half\nn = torch.tensor(len(X)).to(kind)\nX / n",
        "own len": "from lib import len\nrange(torch.tensor(len(X)))",
        "own range": "from lib import range\nrange(torch.tensor(len(X)))",
        "own view": "class A:\n    def view(self, n):\n        n.item()\n"
        "A().view(torch.tensor(len(X)))",
        "comment": "# range(torch.tensor(len(X)))",
        "0-dim on the CPU": "torch.ones(()) / torch.tensor(len(X)).to(device)",
        "unknown operand": "def f(a):\n    return a / torch.tensor(len(X))",
        "fill value": "torch.full((2,), torch.tensor(len(X)))",
    }
)
def test_look_alikes(case):
    assert findings(program(TABLE + case), RULE) == []


@cases(
    {
        "updated in place": "n += 1",
        "default": "def f(n=n):\n    return n.item()",
        "lambda": "f = lambda: n.item()",
        "beside a comprehension": "def f():\n    return [n for n in 'ab'], n.item()",
        "a comprehension's source": "[n for n in n.view(1)]",
        "declared global": "def f():\n    global n\n    n = n.float()",
        "in the callee": "def f(a, b):\n    return b.item()\nf(1, n)",
        "after a star": "def f(a, b):\n    return b.item()\nf(*[1], n)",
        "decorated callee": "@torch.jit.script\ndef f(a):\n    return range(a)\nf(n)",
    }
)
def test_one_other_read_is_enough(case):
    assert findings(program(f"{WIDTH}range(n)\n{case}"), RULE) == []


def test_a_variable_of_the_same_name_does_not_count():
    assert len(findings(program(WIDTH + "range(n)\ndef f(n):\n    return n.item()"), RULE)) == 1


@cases({"int": ("range(self.size)", 1), "tensor": ("self.size.item()", 0)})
def test_a_size_is_followed_into_an_imported_constructor(case):
    use, count = case
    nets = f"class Net:\n    def __init__(self, a, b):\n        self.size = b\n        {use}"
    for call in ("Net(0, n)", "Net(b=n, a=0)"):
        files = program(f"from nets import Net\n{WIDTH}{call}", nets=nets)
        assert len(findings(files, RULE)) == count


@cases({"getattr": "getattr(net, 'width').item()", "by name": "net.register_buffer('width', 0)"})
def test_an_attribute_that_a_string_names_stays(case):
    assert findings(program(NET + case), RULE) == []
