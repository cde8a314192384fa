"""Tangled projects, and edits to them, drawn from a seed."""

from tests.support import DEVICE

IMPORTS = "import torch\nfrom torch import nn\n"
_FILES = 5
_BROKEN = b"print(]\n"
_NAMES = ("f{}", "g{}", "Net{}", "table{}", "device")
_TERMS = (
    "x",
    "x",
    "torch.ones(3)",
    "torch.ones(3, device=x.device)",
    "torch.ones(3).to({device})",
    "torch.ones(3).cuda()",
    "x.cpu()",
    "{table}",
    "{function}(x)",
    "{function}(x)",
    "{function}(torch.ones(3))",
)
_STATEMENTS = (
    "x = {a} + {b}",
    "x = {a} * {b}",
    "x = {a}",
    "x = {a} if x.sum() > 0 else {b}",
    "print(({a}).numpy())",
)
_REPLACEMENTS = (
    (".to(device)", ""),
    (".cuda()", ".cpu()"),
    (".cpu()", ".cuda()"),
    (", device=x.device", ""),
    ("ones(3)", "ones(3).cuda()"),
    (".to(device)", ".to('cuda:1')"),
    ("nn.Module", "object"),
    ("return ", "return torch.ones(3) + "),
    (": torch.Tensor", ""),
    ("__all__ = [", "listed = ["),
    ("import *", "import device"),
)


def generated(random):
    """A script and a package whose files import, call and inherit from each other in cycles."""
    files = {f"pkg/m{number}.py": _Module(random).text(number) for number in range(_FILES)}
    files["pkg/__init__.py"] = "".join(
        f"from .m{number} import *\n" for number in random.sample(range(_FILES), _FILES - 1)
    )
    files["main.py"] = _Module(random).script()
    return {path: text.encode() for path, text in files.items()}


class _Module:
    def __init__(self, random):
        self.random = random
        self.imports = {}

    def name(self, pattern, among=range(_FILES)):
        """A name from some file, through one of the kinds of import."""
        number = self.random.choice(among)
        name, module = pattern.format(number), f"m{number}"
        line, spelling = self.random.choice(
            [
                (f"from pkg.{module} import {name}", name),
                (f"from pkg.{module} import *", name),
                (f"from pkg import {name}", name),
                (f"from pkg import {module}", f"{module}.{name}"),
            ]
        )
        self.imports[line] = None
        return spelling

    def term(self):
        term = self.random.choice(_TERMS)
        patterns = {
            "device": "device",
            "table": "table{}",
            "function": self.random.choice(_NAMES[:2]),
        }
        return term.format(**{k: self.name(v) for k, v in patterns.items() if f"{{{k}}}" in term})

    def body(self, indent):
        chosen = self.random.choices(_STATEMENTS, k=self.random.randint(1, 2))
        lines = [each.format(a=self.term(), b=self.term()) for each in chosen]
        return "".join(f"{' ' * indent}{line}\n" for line in [*lines, f"return {self.term()}"])

    def text(self, number):
        choice = self.random.choice
        base = self.name("Net{}", range(number)) if number and choice([0, 1, 1]) else "nn.Module"
        inner = self.name("Net{}") + "()" if choice([0, 1]) else "nn.Linear(3, 3)"
        listed = self.random.sample([name.format(number) for name in _NAMES], 4)
        code = (
            choice([f"__all__ = {listed}\n", ""])
            + choice([DEVICE, DEVICE, "device = None\n", "device = 'cpu'\n"])
            + f"table{number} = torch.ones(3){choice(['', '.to(device)'])}\n"
            + f"def f{number}(x: torch.Tensor):\n{self.body(4)}"
            + f"def g{number}(x):\n{self.body(4)}"
            + f"class Net{number}({base}):\n"
            + "    def __init__(self):\n        super().__init__()\n"
            + f"        self.inner{number} = {choice([inner, inner, f'[{inner}][0]'])}\n"
            + f"        self.scale{number} = {choice(['torch.ones(3)', '2'])}\n"
            + "    def forward(self, x):\n"
            + f"        x = self.inner{number}(x) * self.scale{number}\n{self.body(8)}"
        )
        return self._with_imports(code)

    def script(self):
        model = f"model = {self.name('Net{}')}().to(device)\n"
        calls = "".join(f"print(model({self.term()}))\n" for _ in range(2))
        return self._with_imports(f"{DEVICE}{model}x = torch.ones(3).to(device)\n{calls}")

    def _with_imports(self, code):
        return IMPORTS + "".join(f"{line}\n" for line in self.imports) + code


def edit(random, files, originals):
    """The new text of one file."""
    broken = [path for path in files if _BROKEN in files[path]]
    if broken and random.random() < 0.5:
        return {broken[0]: files[broken[0]].replace(_BROKEN, b"")}
    changed = [path for path in files if files[path] != originals[path]]
    if changed and random.random() < 0.2:
        path = random.choice(changed)
        return {path: originals[path]}
    path = random.choice(sorted(files))
    lines = files[path].decode().splitlines(True) or ["\n"]
    kinds = (_delete, _replace, _replace, _replace, _define, _shift, _export, _break)
    random.choice(kinds)(random, lines, files)
    return {path: "".join(lines).encode()}


def _delete(random, lines, files):
    simple = [index for index, line in enumerate(lines) if not line.endswith(":\n")]
    if simple:
        del lines[random.choice(simple)]


def _replace(random, lines, files):
    found = [
        (i, *pair) for i, line in enumerate(lines) for pair in _REPLACEMENTS if pair[0] in line
    ]
    if found:
        index, old, new = random.choice(found)
        lines[index] = lines[index].replace(old, new)


def _some_name(random, files):
    """One that some file defines."""
    split = [line.split() for data in files.values() for line in data.decode().splitlines()]
    names = [words[1] for words in split if len(words) > 1 and words[0] in ("def", "class")]
    return random.choice([*names, "device"]).partition("(")[0].rstrip(":")


def _define(random, lines, files):
    name = _some_name(random, files)
    lines += random.choice(
        [
            f"import torch\ndef {name}(x):\n    return torch.ones(3)\n",
            f"import torch\ndef {name}(x: torch.Tensor):\n    return x + torch.ones(3)\n",
            f"import torch\nclass {name}(torch.nn.Module):\n    pass\n",
            "import torch\ntorch.set_default_device('cuda')\n",
            "def choose(new):\n    global device\n    device = new\n",
        ]
    ).splitlines(True)


def _shift(random, lines, files):
    lines.insert(0, "# Every site below moves.\n")


def _export(random, lines, files):
    lines.append(f"__all__ = {[_some_name(random, files) for _ in range(3)]}\n")


def _break(random, lines, files):
    lines.insert(random.randrange(len(lines)), _BROKEN.decode())
