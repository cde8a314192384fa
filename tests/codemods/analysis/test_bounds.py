"""The work is bounded, and whatever a bound cuts short is told."""

import cProfile
import json
import pstats

import pytest

import codemods
from codemods import Project
from tests.support import DEVICE, HEADER, cases, devfix, write_tree

PLACED, UNPLACED = "torch.randn(3, 4, device=device)", "torch.randn(3, 4)"
MODEL = "model = nn.Linear(4, 2).to(device)\n"


def deep_calls(depth, rows=UNPLACED):
    chain = "".join(f"def f{n + 1}(m, x):\n    return f{n}(m, x)\n" for n in range(depth))
    return (
        f"{HEADER}{DEVICE}{MODEL}def f0(m, x):\n    return m(x)\n{chain}f{depth}(model, {rows})\n"
    )


def many_calls(count, rows=UNPLACED):
    step = "def step(m, x):\n" + "    x = x * 2\n" * 50 + "    return m(x)\n"
    main = f"def main():\n    {DEVICE}    {MODEL}" + f"    step(model, {PLACED})\n" * count
    return f"{HEADER}{step}def predict(m, x):\n    return m(x)\n{main}    predict(model, {rows})\n"


def check(text):
    result = codemods.check(Project.from_texts({"main.py": text}))
    assert result.errors == {}
    return result


@pytest.mark.parametrize(("write", "size"), [(deep_calls, 32), (many_calls, 100)])
@pytest.mark.parametrize(("rows", "expected"), [(UNPLACED, ["crash"]), (PLACED, [])])
def test_a_long_way_is_followed_to_its_end(write, size, rows, expected):
    result = check(write(size, rows))
    assert [finding.category for finding in result.findings] == expected
    assert result.skipped == []
    assert result.coverage.analysed == result.coverage.functions > 0


@cases(
    {
        "depth": (deep_calls(100), "f100(model", "nest too deeply"),
        "work": (many_calls(400), "def main", "lead too far"),
    }
)
def test_what_is_cut_short_is_told(case, tmp_path):
    text, start, why = case
    write_tree(tmp_path, {"main.py": text})
    line = text[: text.index(start)].count("\n") + 1
    message = f"the calls from here {why}, so not every argument was followed into them"
    assert devfix(tmp_path, "check", text=True).stderr.splitlines() == [
        "No findings in 1 file, but 1 part was skipped.",
        f"skipped: main.py:{line}: {message}",
    ]
    report = json.loads(devfix(tmp_path, "check", "--output-format=json").stdout)
    assert report["skipped"] == [{"path": "main.py", "line": line, "message": message}]


KINDS_OF_FUNCTION = """
    def outer():
        def inner(): ...
    class Holder:
        def method(self): ...
    if False:
        async def never_defined(): ...
"""


@cases(
    {
        "no function": ({"a.py": "print(lambda: 1)"}, [], (0, 0)),
        "every kind": ({"a.py": KINDS_OF_FUNCTION}, [], (4, 4)),
        "only the targets": ({"a.py": KINDS_OF_FUNCTION, "b.py": "def f(): ..."}, ["b.py"], (1, 1)),
        "one is cut short": ({"a.py": many_calls(400)}, [], (3, 2)),
    }
)
def test_coverage_in_json(case, tmp_path):
    files, targets, (functions, analysed) = case
    write_tree(tmp_path, files)
    report = json.loads(devfix(tmp_path, "check", "--output-format=json", *targets).stdout)
    assert report["coverage"] == {"functions": functions, "analysed": analysed}


def calls_to_check(start, step, count):
    lines = [f"x = {start}", *(step.format(n=n) for n in range(count)), "return x"]
    function = "def grow(y: torch.Tensor, flags):\n" + "".join(f"    {line}\n" for line in lines)
    with cProfile.Profile() as profile:
        result = check(f"{HEADER}{DEVICE}{function}print(grow(torch.ones(3).to(device), input()))")
    assert result.skipped == []
    return pstats.Stats(profile).total_calls


@cases(
    {
        "a sum of lists": ("[y]", "x = x + x"),
        "a list of two": ("[y]", "x = [x, x]"),
        "unpacking": ("(y,)", "x = (*x, *x)"),
        "extending": ("[y]", "x.extend(x)"),
        "a dict of two": ("y", "x = {{'a': x, 'b': x}}"),
        "text": ("'cuda'", "x = x + x"),
        "a union of constants": ("'a'", "x = x + 'b' if flags[{n}] else x + 'c'"),
        "a union of containers": ("y", "x = [x] if flags[{n}] else {{'a': x}}"),
        "a union with a default": ("None", "x = (x or torch.ones(3)) if flags[{n}] else (x or y)"),
        "a union of results": ("flags.x", "x = x * y if flags[{n}] else x + torch.ones(3)"),
        "a choice of devices": ("y.cuda()", "x = x if torch.cuda.is_available() else x.cpu()"),
    }
)
def test_a_value_that_doubles_on_each_line_stays_bounded(case):
    calls_to_check(*case, 1)  # what is imported on first use
    # Small sizes first, so that doubling fails the test and does not hang it.
    for count in (10, 20, 40):
        assert calls_to_check(*case, 2 * count) < 5 * calls_to_check(*case, count)
