"""Comments, docstrings and file names decide nothing; the same words as code do."""

from codemods import Project
from tests.support import cases, changes, findings, program

CUDA = "hard-coded-cuda"
WORK = "def work():\n    return torch.ones(1).cuda()\n"
remarks = cases({"comment": "# {}\n", "docstring": '"""\n{}"""\n'})


def cuda_fix(text, **others):
    (finding,) = findings(program(text, device=False, **others), CUDA)
    return finding.fix


@remarks
def test_an_extension_is_built_by_code(case):
    assert cuda_fix(WORK, setup=case.format("cpp_extension.CUDAExtension"))


@remarks
def test_replicas_come_from_code(case):
    net = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.rnn = nn.GRU(4, 4)
            def start(self):
                return torch.zeros(1, 4).cuda()
    """

    def follows_weights(other):
        return "parameters()" in changes(program(net, other=other), CUDA)[-1]

    assert follows_weights(case.format("nn.DataParallel"))
    assert not follows_weights("from torch.nn import DataParallel as Wrap")


@remarks
def test_reflection_is_code(case):
    main = "def make():\n    return torch.ones(4)\nnn.Linear(4, 2).to(device)(make())"
    plain = changes(program(main))
    assert changes(program(main, other=case.format("importlib.import_module"))) == plain
    assert changes(program(main, other="from importlib import import_module")) != plain


@remarks
def test_a_script_tests_its_name(case):
    def found(line):
        main = "import helper\nassert torch.cuda.is_available()\nhelper.work()"
        return findings(program(main, helper=WORK + line), CUDA)

    guard = 'if __name__ == "__main__": work()'
    assert found(guard)
    assert not found(case.format(guard))


@remarks
def test_a_cuda_method_is_a_definition(case):
    move = "def move(a):\n    return a.cuda()\n"
    assert cuda_fix(move + case.format("def cuda(self): pass"))
    own = "class Box:\n    def cuda(self): pass\n"
    assert not cuda_fix(move + own + case.format("def to(self): pass"))
    assert cuda_fix(move + own + "    def to(self, device): pass")


@remarks
def test_forks_are_code(case):
    fork = "from multiprocessing import Pool as P\nP(2)\n"
    assert cuda_fix(WORK + case.format("Pool(2)")).is_safe
    assert not cuda_fix(WORK + fork + case.format("try spawn")).is_safe
    assert cuda_fix(WORK + fork + "torch.multiprocessing.set_start_method('spawn')").is_safe


@remarks
def test_visible_gpus_are_set_by_code(case):
    setting = "os.environ['CUDA_VISIBLE_DEVICES'] = '1'"
    assert cuda_fix(WORK + case.format(setting)).is_safe
    assert cuda_fix(WORK + "def f():\n    return os.environ.get('CUDA_VISIBLE_DEVICES')").is_safe
    assert not cuda_fix(WORK + "def f():\n    os.putenv('CUDA_VISIBLE_DEVICES', '1')").is_safe


def test_a_docstring_about_cuda_does_not_end_the_imports():
    files = {"main.py": '"""Runs on cuda."""\nimport torch\nx = torch.ones(1).cuda()\n'}
    assert changes(files, CUDA)[-1] == "+x = torch.ones(1).to(device)"


@remarks
def test_a_custom_state_loader_is_a_definition(case):
    def always_on_cpu(other):
        files = program("def f(model):\n    model.load_state_dict(torch.load('a'))", other=other)
        return "is_available" not in changes(files, "missing-map-location")[-1]

    assert always_on_cpu(case.format("def load_state_dict(self): pass"))
    assert not always_on_cpu("class A:\n    def load_state_dict(self): pass")


@remarks
def test_a_start_method_is_set_by_code(case):
    main = """
        class Data(Dataset):
            def __getitem__(self, index):
                return torch.ones(4).to(device)
        for x in DataLoader(Data(), num_workers=2):
            print(x)
    """
    assert findings(program(main, other=case.format("spawn")), "move-in-dataset")
    assert not findings(program(main, other="mp.set_start_method('spawn')"), "move-in-dataset")


BODY = "b = torch.ones(1).cuda(); model.load_state_dict(torch.load('a')); a + torch.ones(3)"
SIGNATURE = "(model, a: torch.Tensor)"


def rules_in(text, path="main.py"):
    return {finding.rule for finding in findings({path: f"import torch\n{text}\n"})}


@cases({path: path for path in ("train_gpu.py", "cuda_run.py", "test_a.py", "tests/a.py")})
def test_a_files_name_decides_nothing(case):
    expected = {CUDA, "missing-map-location", "tensor-on-cpu"}
    assert rules_in(f"def run{SIGNATURE}: {BODY}", case) == expected


@cases(
    {
        "pytest": f"import pytest\ndef run{SIGNATURE}: {BODY}",
        "unittest": f"from unittest import TestCase\ndef run{SIGNATURE}: {BODY}",
        "function": f"def test_run{SIGNATURE}: {BODY}",
        "class": f"class TestRun:\n    @staticmethod\n    def test_it{SIGNATURE}: {BODY}",
    }
)
def test_tests_are_left_alone(case):
    assert rules_in(case) == set()


@cases(
    {
        "comment": f"# import pytest\ndef run{SIGNATURE}: {BODY}",
        "mock": f"from unittest import mock\ndef run{SIGNATURE}: {BODY}",
        "called": f"def test_epoch{SIGNATURE}: {BODY}\ntest_epoch(*load())",
        "data set": f"class TestSet:\n    @staticmethod\n    def run{SIGNATURE}: {BODY}",
        "above a test": f"{BODY}\ndef test_run(): pass",
    }
)
def test_what_only_resembles_a_test_is_reported(case):
    assert rules_in(case) >= {CUDA, "missing-map-location"}


@cases(
    {
        "docstring": ('"""Usage:\nimport a\n"""\nimport b', ["b.py"]),
        "comment": ("# once: import a\nimport b", ["b.py"]),
        "bracket in a remark": ("# see: import (\nimport b\nprint()", ["b.py"]),
        "quotes in a comment": ('# """\nimport a\nimport b', ["a.py", "b.py"]),
        "bracket in the list": ("from . import (a,  # (old)\n    b)", ["a.py", "b.py"]),
    }
)
def test_only_code_imports(case):
    text, imported = case
    project = Project.from_texts({"main.py": text, "a.py": "", "b.py": ""})
    assert project.imports.imports_of("main.py") == imported
