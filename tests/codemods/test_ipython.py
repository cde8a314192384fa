"""The cell reader sees the Python that IPython's own input transformer would run."""

import ast
import re
import textwrap
from itertools import product

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from codemods.source import Source
from tests.support import cases, notebook

# Calls named `runN` mark the places to compare, in code and in what only looks like it.
BODIES = {
    "python": "run1()\nfor a in b:\n    run2('é', run3())\n\nrun4()",
    "shell": "!echo run1() it's (\nrun2()\n!!ls run3()",
    "continued shell": "!pip install \\\n    run1()\nrun2()",
    "line magics": "%matplotlib inline\n%env A=run1()\nrun2()\n%",
    "in a block": "if run1():\n    !ls run2()\nelse:\n    %cd ..\n    run3()",
    "captured": "a = !run1()\nb, c = %sx run2()\nd[run3() + 1] = !ls\ne: list = !ls\nrun4()",
    "captured after more": "if run1(): a = !ls\nd['a=%s'] = !run2()",
    "help": "run1?\n??run2\nnp.*load*?\n%time?\na[0].b??\nrun3()\nx = a.b?\n?",
    "help on a cell magic": "%%timeit?\nrun1()",
    "no help": "run1()  # why?\nrun2('''\nwhat?\n''')",
    "autocall": "/print a b\n,print it's\n;print a b\nrun1()",
    "timed": "%time run1()\na = %time run2()\n%timeit -n 3 run3()",
    "operators": "a = (run1()\n% run2()\n!= 1)\nb = 5 \\\n% run3()\nc = run4() # d = !ls",
    "strings": "run1('''\n!run2()\n%%bash\n''', 'a = !b')",
    "docstring": 'def f():\n    """\n    >>> run1()\n    ... run2()\n    """\n    run3()',
    "await": "await run1()",
    "bash": "%%bash\nfor i in 1 2; do run1(); done",
    "written file": "%%writefile a.py\nrun1()",
    "shell cell": "%%!\nrun1() it's",
}
HEADERS = ["", "\n\n", "%%time\n", "%%timeit -n 1\n", "%%capture out\n\n%%time\n"]


def prompted(first, later):
    def paste(text):
        head, *rest = text.split("\n")
        return "\n".join([first + head, *(later + line for line in rest)])

    return paste


MARGINS = [
    str,
    lambda text: textwrap.indent(text, "  "),
    lambda text: textwrap.indent(text, "\t"),
    prompted(">>> ", "... "),
    prompted("  >>> ", "  >>> "),
    prompted("In [12]: ", "    ...: "),
    prompted("[ins] In [1]: ", "         ...: "),
]


def marks(tree):
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [f for f in calls if isinstance(f, ast.Name) and re.fullmatch(r"run\d", f.id)]


def run_by_ipython(cell):
    tree = ast.parse(TransformerManager().transform_cell(cell))
    found = [mark.id for mark in marks(tree)]
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if getattr(call.func, "attr", "") in ("run_cell_magic", "run_line_magic"):
            name, *_, code = map(ast.literal_eval, call.args)
            if name in ("time", "timeit", "capture"):  # these transform their code in turn
                found += run_by_ipython(code.removeprefix("-n 3 "))
    return sorted(found)


def assert_read_as_by_ipython(cell):
    source = Source("a.ipynb", notebook(cell))
    found = marks(source.tree)
    assert (sorted(mark.id for mark in found), source.skipped) == (run_by_ipython(cell), []), cell
    for mark in found:
        column = source.character_column(mark.lineno, mark.col_offset)
        column += len(source.notebook.margin(mark.lineno))
        assert cell.split("\n")[mark.lineno - 1][column:].startswith(mark.id), cell


@cases(BODIES)
def test_the_same_code_runs_under_any_header_and_margin(case):
    for header, margin in product(HEADERS, MARGINS):
        assert_read_as_by_ipython(header + margin(case))
        assert_read_as_by_ipython(margin(header.lstrip() + case))


@cases(
    {
        "output": ">>> run1()\n2\n>>> run2()\n[run3()]",
        "a prompt further down": "run1()\n\n>>> run2()",
        "a bare prompt": ">>>run1()\n>>>\n>>> if a:\n...     run2()\n...",
        "growing numbers": "In [9]: run1()\nOut[9]: 2\n\nIn [10]: if a:\n    ...:     run2()",
        "a first line without one": "if run1():\n   ...:     run2()",
        "an ellipsis": "def f():\n    ...\nrun1()\n...",
    }
)
def test_pasted_sessions(case):
    assert_read_as_by_ipython(case)


@cases(
    {
        "open bracket": "run1(",
        "shell after a colon": "if a: !ls",
        "a late prompt": "a\nb\nIn [1]: if a:\n   ...:     b",
        "under a magic": "%%time\nprint a",
        "an indented line": "a\n  b",
    }
)
def test_what_ipython_refuses_is_skipped(case):
    with pytest.raises(SyntaxError):
        run_by_ipython(case)
    assert len(Source("a.ipynb", notebook(case)).skipped) == 1
