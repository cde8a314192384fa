import difflib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codemods
from codemods import Edit, Project, Rewrite
from codemods.edits.notebook import stored_edits
from codemods.source import Source, SourceError
from tests.support import DEVICE, HEADER, cases, cell_sources, findings, notebook, repaired

SETUP = HEADER + DEVICE + "loader = DataLoader(TensorDataset(*data))"
MODEL = "model = nn.Linear(4, 2).to(device)"
LOOP = "for x, y in loader:  # <é🔍>\n    model(x)"
MOVED = "for x, y in loader:  # <é🔍>\n    x = x.to(device)\n    model(x)"
TEXT = {"cell_type": "markdown", "metadata": {}, "source": ["# it's `model(x)`\n", "source"]}
OUTPUT = {
    "cell_type": "code",
    "metadata": {"source": ["no"], "scale": 1e-7},
    "outputs": [{"output_type": "stream", "name": "stdout", "text": [LOOP], "source": "]}"}],
    "source": ["print(1)"],
}


def repaired_cells(*cells):
    return cell_sources(repaired({"a.ipynb": notebook(*cells)})["a.ipynb"])


def with_sources(document, convert):
    return {**document, "cells": [{**c, "source": convert(c["source"])} for c in document["cells"]]}


def jupyter(document):
    return json.dumps(document, indent=1, ensure_ascii=False, sort_keys=True) + "\n"


LAYOUTS = {
    "jupyter": jupyter,
    "colab": lambda d: json.dumps(d, indent=2, ensure_ascii=False).replace("<", "\\u003c"),
    "one line": lambda d: json.dumps(d, separators=(",", ":")),
    "one line with spaces": json.dumps,
    "strings for lists": lambda d: json.dumps(with_sources(d, "".join), indent=1),
    "tabs and crlf": lambda d: json.dumps(d, indent="\t").replace("\n", "\r\n"),
    "bom": lambda d: "\ufeff" + jupyter(d),
    "crlf in cells": lambda d: jupyter(
        with_sources(d, lambda lines: [line.replace("\n", "\r\n") for line in lines])
    ),
}


@cases(LAYOUTS)
def test_a_notebook_stays_as_its_editor_would_have_saved_it(case):
    before, after = (
        case(json.loads(notebook(TEXT, SETUP, OUTPUT, MODEL, loop, ""))).encode()
        for loop in (LOOP, MOVED)
    )
    assert repaired({"a.ipynb": before}) == {"a.ipynb": after}


def test_only_the_new_line_differs():
    before = notebook(SETUP, MODEL, LOOP)
    after = repaired({"a.ipynb": before})["a.ipynb"]
    diff = difflib.ndiff(before.decode().splitlines(), after.decode().splitlines())
    assert [line for line in diff if line[0] != " "] == ['+     "    x = x.to(device)\\n",']


MAGICS = {
    "shell": "!echo it's (\n!pip install \\\n    torch",
    "line magics": "%matplotlib inline\n%cd model\n%env A=é\n%",
    "indented": "if a:\n    !ls\nelse:\n    %cd ..",
    "captured": "files = !ls\na, b = %sx pwd\nc['k'] = !ls",
    "help": "model?\n??nn.Linear\nnp.*load*?",
    "without the percent": "pip install -q torch\ncd ..",
    "names of magics": "time = 1\nls, cd = 2, 3\nrun (4)",
    "modulo": "a = (5\n% 2\n!= 1)\nb = 5 \\\n% 2\nc = '''\n!not shell\n'''",
    "bash": "%%bash\nif [ -d x ]; then model.cuda(); fi",
    "written file": "# for later\n%%writefile a.py\nmodel = model.cpu()\nx.to('cuda')",
    "timed expression": "%timeit -n 3 -r2 len(data)",
    "timed loop": "%time for i in range(3): pass",
    "stacked": "%%capture\n%%time\n%%bash\nfor i in 1 2; do echo $i; done",
    "console session": ">>> 1 + 1\n2",
    "await": "await download()",
    "indented cell": "  # why\n  a = 1\n  !ls",
    "cookie": "# coding: latin-1\na = 'é'",
    "future import": "from __future__ import annotations",
    "colab form": '#@title Settings\nrate = 0.1 #@param {type:"number"}',
    "newer syntax": 'type A = int\nprint(f"{a["k"]}")',
}


@cases(MAGICS)
def test_ipython_syntax_is_understood_and_left_alone(case):
    assert repaired_cells(case, SETUP, MODEL, case, LOOP) == [case, SETUP, MODEL, case, MOVED]


@pytest.mark.parametrize("header", ["%%time\n", "#@title Train\n%%capture out\n", "!ls '\n"])
def test_python_below_a_magic_is_repaired(header):
    assert repaired_cells(SETUP, MODEL, header + LOOP)[-1] == header + MOVED


@pytest.mark.parametrize("cell", [f"%time {MODEL}", MODEL.replace("= ", "= %time ")])
def test_a_timed_statement_counts(cell):
    assert repaired_cells(SETUP, cell, LOOP) == [SETUP, cell, MOVED]


@pytest.mark.parametrize("magic", ["%time", "%timeit -n1", "%prun -s cumtime", "%lprun -f f"])
def test_a_model_that_a_magic_may_have_moved_is_not_taken_for_granted(magic):
    assert findings({"a.ipynb": notebook(SETUP, MODEL, f"{magic} park(model)", LOOP)}) == []


def test_a_call_inside_time_is_edited_but_its_statement_is_not_moved():
    cells = repaired_cells(SETUP, MODEL, "for i in range(3):\n    %time model.cuda()")
    assert cells[-1] == "for i in range(3):\n    %time model.to(device)"


def test_new_code_at_the_end_of_a_cell_stays_in_that_cell():
    cells = repaired_cells("%env A='\nimport torch", "%%time\nprint(torch.ones(1).cuda())")
    assert cells == [
        f"%env A='\nimport torch\n\n{DEVICE.strip()}",
        "%%time\nprint(torch.ones(1).to(device))",
    ]


def test_a_notebook_and_the_module_that_it_imports_are_one_program():
    files = {
        "lib.py": "def score(model, loader):\n    for x, y in loader:\n        model(x)\n",
        "a.ipynb": notebook(SETUP, MODEL, "from lib import score\nscore(model, loader)"),
    }
    assert b"x = x.to(" in repaired(files, targets=["lib.py"])["lib.py"]


def test_a_comment_in_a_cell_suppresses():
    loop = LOOP.replace("# <é🔍>", "# devfix: ignore[batch-not-moved]")
    assert findings({"a.ipynb": notebook(SETUP, MODEL, "!echo '''", loop)}) == []


@cases(
    {
        "another kernel": notebook("x <- 1 +", kernelspec={"language": "R"}),
        "a cell in another language": notebook(
            {"cell_type": "code", "metadata": {"vscode": {"languageId": "sql"}}, "source": "a b"}
        ),
        "no cells": notebook(),
        "an empty file": b"",
    }
)
def test_notebooks_without_python_are_passed_over(case):
    result = codemods.repair(Project.from_texts({"a.ipynb": case}))
    assert (result.errors, result.findings) == ({}, [])


@cases(
    {
        "a default device in doubt": (
            notebook("a", "torch.set_default_device('cuda')\nprint b"),
            "Python 2 syntax in cell 2 at line 2",
        ),
        "cut off": (notebook("a")[:30], "invalid JSON at line 4"),
        "conflict": (b'{\n<<<<<<< HEAD\n"cells": []}', "merge-conflict marker at line 2"),
        "format 3": (b'{"worksheets": []}', "notebook format 3"),
        "other json": (b"[1]", "not a notebook"),
        "bad cell": (b'{"cells": [1]}', "cell 1 is not an object"),
        "bad source": (notebook({"cell_type": "code", "source": [1]}), "cell 1 has no text"),
        "deep": (b"[" * 100_000, "too deep"),
    }
)
def test_unreadable_notebooks_name_the_cause(case):
    data, message = case
    with pytest.raises(SourceError, match=message):
        Source("a.ipynb", data)


@cases(
    {
        "syntax": ("b\nc = (", "syntax error in cell 4 at line 2: '(' was never closed"),
        "python 2": (" a\n print b", "Python 2 syntax in cell 4 at line 2"),
        "open string": ("\n\n'''é", "syntax error in cell 4 at line 3"),
        "one character": ("$", "syntax error in cell 4 at line 1"),
        "prose": ("# note\nNow we're done:\n\tfine \\", "syntax error in cell 4 at line 2"),
        "imports": ("import torch.nn as nn\nprint nn", "Python 2 syntax in cell 4 at line 2"),
        "deep": ("-" * 30_000 + "a", "nested too deeply in cell 4"),
        "deep string": ('f"{' * 200 + ">>>", "nested too deeply in cell 4"),
        "unknown magic": ("%%time\n%%px\na = 1", "unknown cell magic `%%px` in cell 4 at line 2"),
    }
)
def test_an_unreadable_cell_is_skipped_and_the_rest_is_repaired(case):
    cell, message = case
    cells = [TEXT, SETUP, "", cell, MODEL, LOOP]
    result = codemods.repair(Project.from_texts({"a.ipynb": notebook(*cells)}))
    [skipped] = result.skipped
    assert (result.errors, skipped.message[: len(message)]) == ({}, message)
    assert cell_sources(result.project.stored("a.ipynb"))[1:] == [*cells[1:-1], MOVED]


HELPERS = "x = torch.ones(4)\ndef park():\n    model.cpu()"
PLACE = "x = torch.ones(4)\ndef place():\n    global x\n    x = x.to(device)"
MENDS = {
    "moves the model": "model.cpu()",
    "moves it in a function": "park()",
    "assigns": "x = x.to(device)",
    "assigns another value": "x = load()",
    "assigns several": "(a, x), b = load()",
    "assigns with a type": "x: torch.Tensor = load()",
    "assigns after a colon": "if a: x = load()",
    "assigns in an expression": "f(x := load())",
    "loops": "for i, x in enumerate(load()): pass",
    "opens": "with load() as x: pass",
    "imports": "from data import (a,\n    x)",
    "defines": "def model(x): pass",
}


@pytest.mark.parametrize("spoil", ["{}\nprint a", "(\n{}", "%%px\n{}"])
@cases(MENDS)
def test_what_a_skipped_cell_may_have_mended_is_no_finding(case, spoil):
    def found(cell):
        return findings({"a.ipynb": notebook(SETUP, MODEL, HELPERS, cell, "model(x)")})

    assert (len(found(spoil.format("other = 1"))), found(spoil.format(case))) == (1, [])


@cases(
    {
        "an item": ("b = {'x': torch.ones(4)}", "b['x'] = b['x'].to(device)", "model(b['x'])"),
        "a global": (PLACE, "place()", "model(x)"),
    }
)
def test_a_skipped_cell_may_assign_what_it_does_not_name(case):
    before, cell, use = case
    assert len(findings({"a.ipynb": notebook(SETUP, MODEL, before, use)})) == 1
    assert findings({"a.ipynb": notebook(SETUP, MODEL, before, f"{cell}\nprint a", use)}) == []


def test_a_device_that_a_skipped_cell_assigns_is_not_used_in_a_fix():
    assert "x.to(device)" not in repaired_cells(SETUP, MODEL, "device = 'cpu'\nprint a", LOOP)[-1]


def test_a_new_variable_takes_no_name_from_a_skipped_cell():
    cells = repaired_cells("import torch", "device = 'phone'\nprint a", "torch.ones(1).cuda()")
    assert "device =" not in cells[0] and ".to(device)" not in cells[2]


@cases(
    {
        "console": (
            ">>> for x, y in loader:\n...     model(x)\n...\n1",
            ">>> for x, y in loader:\n...     x = x.to(device)\n...     model(x)\n...\n1",
        ),
        "ipython": (
            "In [9]: 1\nIn [10]: for x, y in loader: model(x)",
            "In [9]: 1\nIn [10]: for x, y in loader:\n"
            "    ...:     x = x.to(device)\n    ...:     model(x)",
        ),
        "within a line": (
            ">>> 'é', model(torch.ones(4))\r\n>>> ",
            ">>> 'é', model(torch.ones(4, device=device))\r\n>>> ",
        ),
        "indented": (
            "# why\n  for x, y in loader:\n      model(x)\n",
            "# why\n  for x, y in loader:\n      x = x.to(device)\n      model(x)\n",
        ),
        "indented under magics": (
            "%%capture\n%%timeit -n 1\n\tfor x, y in loader:\n\t\tmodel(x)",
            "%%capture\n%%timeit -n 1\n\tfor x, y in loader:\n\t\tx = x.to(device)\n\t\tmodel(x)",
        ),
    }
)
def test_an_edit_keeps_prompts_and_indentation(case):
    assert repaired_cells(SETUP, MODEL, case[0])[-1] == case[1]


def test_a_new_statement_gets_a_prompt():
    assert repaired_cells(">>> import torch\n>>> torch.ones(1).cuda()") == [
        f">>> import torch\n>>>\n>>> {DEVICE.strip()}\n>>>\n>>> torch.ones(1).to(device)"
    ]


def test_what_timeit_assigns_stays_in_its_cell():
    cells = [SETUP, MODEL, "x = torch.ones(4, device=device)", "x = torch.ones(4)", "model(x)"]
    assert len(findings({"a.ipynb": notebook(*cells)})) == 1
    cells[3] = f"%%timeit\n{cells[3]}"
    assert findings({"a.ipynb": notebook(*cells)}) == []


def test_the_setup_of_timeit_counts():
    timed = "%%timeit x = load()\nmodel(x)"
    assert findings({"a.ipynb": notebook(SETUP, MODEL, "x = torch.ones(4)", timed)}) == []


def test_no_new_variable_is_put_under_timeit():
    cells = ["%%timeit\nimport torch\ntorch.ones(1).cuda()", "torch.ones(1).cuda()"]
    assert "device =" not in repaired_cells(*cells)[0]


@cases(
    {
        "pyspark": {"kernelspec": {"language": ""}, "language_info": {"name": "pyspark"}},
        "a dialect": {"language_info": {"name": "other", "file_extension": ".py"}},
        "not run yet": {"kernelspec": {"language": "python"}, "language_info": {"name": "R"}},
    }
)
def test_kernels_that_run_python_are_checked(case):
    assert len(findings({"a.ipynb": notebook(SETUP, MODEL, LOOP, **case)})) == 1


LINES = st.lists(st.sampled_from(["a\n", "\n", "'é\\\\' # \"🔍\n", "if a:\n\tb\n"]), max_size=3)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data(), st.sampled_from(sorted(LAYOUTS.keys() - {"crlf in cells"})), st.booleans())
def test_any_edit_of_a_cell_reaches_the_json_and_nothing_else(data, layout, is_ended):
    old = [*data.draw(LINES), "z\n"]
    cell = "".join(old) if is_ended else "".join(old)[:-1]
    stored = LAYOUTS[layout](json.loads(notebook("b", cell, OUTPUT))).encode()
    source = Source("a.ipynb", stored)
    edits, start = [], len("b\n\n")
    for line in old:
        end = start + len(line.encode())
        if data.draw(st.booleans()):
            edits.append(Edit("a.ipynb", start, end, "".join(data.draw(LINES)).encode()))
        start = end
    after = Rewrite("a.ipynb", stored).then(stored_edits(source, edits)).after
    assert Source("a.ipynb", after).data == Rewrite("a.ipynb", source.data).then(edits).after
    assert json.loads(after)["cells"][::2] == json.loads(stored)["cells"][::2]
