"""Within the limits a file is repaired like any other; beyond them it is refused by name."""

import subprocess
import sys
from dataclasses import replace

import pytest

import codemods
from codemods import Project
from codemods.rules import RULES
from codemods.source import limits
from tests.support import UNMOVED_BATCH, cases, findings, notebook, program, write_tree

FAULTY = program(UNMOVED_BATCH)["main.py"]
SHAPES = {
    "sum": lambda n: "z = " + "+".join(["a"] * n),
    "chained calls": lambda n: "z = a" + ".f()" * (n // 2),
    "elifs": lambda n: "if a: pass\n" + "elif a: pass\n" * n,
    "signs": lambda n: "z = " + "-" * n + "a",
    "conditions": lambda n: "z = " + "a if b else " * n + "a",
    "in a decorator": lambda n: "@d(" + "+".join(["a"] * n) + ")\ndef f(): pass",
    "after newer syntax": lambda n: "type A = int\nz = " + "+".join(["a"] * n),
    "in a newer string": lambda n: 'z = f"{' + "+".join(['"a"'] * n) + '}"',
}


def repair(text):
    return codemods.repair(Project.from_texts({"deep.py": FAULTY + text, "main.py": FAULTY}))


@cases(SHAPES)
def test_deep_code_within_the_limit_is_repaired(case):
    result = repair(case(limits.MAX_DEPTH - 10))
    assert result.errors == {}
    assert [rewrite.path for rewrite in result.rewrites] == ["deep.py", "main.py"]


@pytest.mark.parametrize("depth", [limits.MAX_DEPTH + 10, 30_000])
@cases(
    {
        **SHAPES,
        "brackets": lambda n: "z = " + "[" * n + "]" * n,
        "strings in strings": lambda n: "z = " + 'f"{' * n + "a" + '}"' * n,
    }
)
def test_deeper_code_is_refused(case, depth):
    result = repair(case(depth))
    assert "nested too deeply" in result.errors["deep.py"]
    assert [rewrite.path for rewrite in result.rewrites] == ["main.py"]


TABLE = "T = [\n" + "(1, 'w', 1.5),\n" * 100_000 + "]"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@cases(
    {
        "a file": ("big.py", TABLE, "ran out of memory"),
        "nesting after all": ("big.py", "-" * 900_000 + "a", "nested too"),
        "a cell": ("big.ipynb", notebook(TABLE), "ran out of memory"),
        "outputs": (
            "big.ipynb",
            b'{"cells": [], "a": [' + b"{}," * 5_000_000 + b"{}]}",
            "ran out of memory",
        ),
    }
)
def test_running_out_of_memory_is_named_and_spares_other_files(tmp_path, case):
    name, content, cause = case
    write_tree(tmp_path, {"main.py": FAULTY, name: content})
    command = ["sh", "-c", 'ulimit -v 250000; exec "$0" -m devfix check -j1', sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert f"error: {name}: {cause}" in done.stderr
    assert (done.returncode, "batch-not-moved" in done.stdout) == (2, True)


def test_a_rule_that_runs_out_of_memory_is_no_internal_error(monkeypatch):
    def greedy(context):
        return bytes(1 << 62)

    monkeypatch.setitem(RULES, "needs-cpu", replace(RULES["needs-cpu"], check=greedy))
    errors = codemods.check(Project.from_texts({"main.py": FAULTY})).errors
    assert errors == {"main.py": "ran out of memory in needs-cpu"}


def test_large_code_is_refused():
    assert repair("#" * limits.MAX_CODE_BYTES).errors == {
        "deep.py": "larger than the limit of 5 MB"
    }
    assert "limit of 1,000,000" in repair("0," * limits.MAX_TOKENS).errors["deep.py"]


def test_the_cells_of_a_notebook_count_together():
    data = notebook(*["#" * (limits.MAX_CODE_BYTES // 2)] * 3)
    result = codemods.check(Project.from_texts({"a.ipynb": data}))
    assert result.errors == {"a.ipynb": "larger than the limit of 5 MB"}


def test_the_outputs_of_a_notebook_do_not_count_as_code():
    picture = {"cell_type": "markdown", "source": "x" * limits.MAX_CODE_BYTES}
    assert len(findings({"a.ipynb": notebook(picture, FAULTY)})) == 1


def test_a_file_that_is_too_large_to_analyse_still_counts_as_using_a_name():
    project = Project.from_texts({"big.py": "Net()\n" + "#" * limits.MAX_CODE_BYTES})
    assert project.mentioning("Net") == ["big.py"]


def test_import_cycles_and_recursion_end():
    files = program(
        "from a import f\nclass C(C): pass\nf(C())\n" + UNMOVED_BATCH,
        a="from b import *\ndef f(x):\n    return g(x) + f([x, x])",
        b="from a import *\ndef g(x):\n    return f(x)",
    )
    assert [finding.rule for finding in findings(files)] == ["batch-not-moved"]


@cases(
    {
        f"{name} = {value}": f"A.{name} = {value}\n{use}\n"
        for name, use in {
            "__call__": "a()",
            "__getattr__": "a.b",
            "__getitem__": "a[0]",
            "__iter__": "for b in a: pass",
            "__add__": "a + a",
            "__init__": "A()",
            "forward": "a()",
        }.items()
        for value in ("a", "partial(a)", "a if flag else print", "A")
    }
)
def test_an_object_that_stands_in_for_its_own_method_ends(case):
    for base in ("", "nn.Module"):
        code = f"from functools import partial\nclass A({base}): pass\na = A()\n{case}"
        found = findings(program(code + UNMOVED_BATCH))
        assert [finding.rule for finding in found] == ["batch-not-moved"]


@cases(
    {
        "deep inheritance": "class C0(nn.Module): pass\n"
        + "".join(f"class C{n + 1}(C{n}): pass\n" for n in range(300))
        + "C300()\n",
        "diamonds": "class A0(nn.Module): pass\nclass B0(nn.Module): pass\n"
        + "".join(f"class {c}{n + 1}(A{n}, B{n}): pass\n" for n in range(40) for c in "AB")
        + "A40().missing\n",
        "doubling calls": "def f0(x): return x\n"
        + "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}(x)\n" for n in range(60))
        + "f60(torch.ones(1))\n",
    }
)
def test_code_whose_paths_multiply_ends(case):
    assert [each.rule for each in findings(program(UNMOVED_BATCH + case))] == ["batch-not-moved"]
