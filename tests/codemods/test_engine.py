import ast
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import pytest

import codemods
from codemods import Category, Edit, Finding, Fix, Project, Selection, Site
from codemods.engine.selection import UnknownRule
from codemods.rules import RULES
from tests.support import findings, program

LOOP = "for x, y in loader:\n    model(x)\n"
TWINS = program(
    "model = nn.Linear(4, 2).to(device)\nloader = DataLoader(TensorDataset(*data))\n"
    + LOOP * 2
    + "for i in range(2):\n    model.cuda()\n"
)


def test_fingerprints_survive_shifted_lines_and_tell_twins_apart():
    shifted = {"main.py": "# one\n# two\n" + TWINS["main.py"].replace("for x", "\nfor x")}
    before = [finding.fingerprint for finding in findings(TWINS)]
    assert before == [finding.fingerprint for finding in findings(shifted)]
    assert len(set(before)) == len(before) == 4


def test_any_subset_of_fixes_can_be_replayed():
    everything = codemods.repair(Project.from_texts(TWINS)).applied
    assert len(everything) == 4
    for size in range(len(everything) + 1):
        for subset in combinations(everything, size):
            wanted = {proposal.fingerprints for proposal in subset}
            result = codemods.repair(
                Project.from_texts(TWINS), accept=lambda p, wanted=wanted: p.fingerprints in wanted
            )
            assert {proposal.fingerprints for proposal in result.applied} == wanted
            assert len(result.findings) == len(everything) - size


def test_each_fix_is_asked_about_once():
    asked = []
    codemods.repair(Project.from_texts(TWINS), accept=lambda p: asked.append(p) or len(asked) > 2)
    assert len(asked) == len({proposal.fingerprints for proposal in asked}) == 4


def test_selection_takes_rules_and_categories():
    def rules(**names):
        selection = Selection(**{key: frozenset(value) for key, value in names.items()})
        return {f.rule for f in codemods.check(Project.from_texts(TWINS), None, selection).findings}

    assert rules(select=["crash", "move-in-loop"]) == {"batch-not-moved", "move-in-loop"}
    assert rules(ignore=["idiom", "batch-not-moved"]) == {"hard-coded-cuda"}
    with pytest.raises(UnknownRule, match="did you mean `move-in-loop`"):
        rules(select=["move-in-lop"])


def with_rule(monkeypatch, edit):
    def check(context):
        fix = Fix("fix", (edit(context.project.data("main.py")),))
        yield Finding(Category.IDIOM, Site("main.py", 1, 0, 1, 1), "it", "message", fix=fix)

    monkeypatch.setitem(RULES, "shape-tensor", replace(RULES["shape-tensor"], check=check))
    return codemods.repair(Project.from_texts({"main.py": "import torch  # keep\n"}))


@pytest.mark.parametrize(
    ("text", "reason"), [(b"(", "syntax error"), (b"return", "compile"), (b"pass", "comment")]
)
def test_a_fix_that_damages_the_file_is_dropped(monkeypatch, text, reason):
    result = with_rule(monkeypatch, lambda data: Edit("main.py", 0, len(data), text))
    assert result.rewrites == []
    assert reason in result.errors["main.py"]


def test_fixes_that_never_end_are_cut_off(monkeypatch):
    result = with_rule(monkeypatch, lambda data: Edit("main.py", len(data), len(data), b"pass\n"))
    assert "do not come to an end" in result.errors["main.py"]
    assert (result.rewrites, result.applied) == ([], [])


def test_one_damaging_fix_does_not_cost_the_others(monkeypatch):
    def check(context):
        for line, text in enumerate(context.project.source("main.py").lines[1:-1], 2):
            if text == "old\n":
                start = 13 + 4 * (line - 2)
                fix = Fix(
                    "fix", (Edit("main.py", start, start + 3, b"(((" if line == 5 else b"new"),)
                )
                yield Finding(Category.IDIOM, Site("main.py", line, 0, line, 3), "it", "", fix=fix)

    monkeypatch.setitem(RULES, "shape-tensor", replace(RULES["shape-tensor"], check=check))
    result = codemods.repair(Project.from_texts({"main.py": "import torch\n" + "old\n" * 200}))
    assert result.rewrites[0].after.split()[2:] == [b"new"] * 3 + [b"old"] + [b"new"] * 196
    assert "was dropped" in result.errors["main.py"]


def test_a_rule_that_fails_on_one_file_names_it_and_spares_the_rest(monkeypatch):
    rule = RULES["batch-not-moved"]

    def check(context):
        for finding in rule.check(context):
            if finding.site.path == "c.py":
                raise KeyError("oops")
            yield finding

    monkeypatch.setitem(RULES, rule.name, replace(rule, check=check))
    result = codemods.repair(Project.from_texts({f"{n}.py": TWINS["main.py"] for n in "abcde"}))
    assert result.errors == {"c.py": "internal error in batch-not-moved: KeyError: 'oops'"}
    assert [rewrite.path for rewrite in result.rewrites] == ["a.py", "b.py", "d.py", "e.py"]


def test_a_parser_that_fails_on_one_file_names_it_and_spares_the_rest(monkeypatch):
    def parse(text, *arguments, real=ast.parse, **options):
        if "poison" in text:
            raise SystemError("bad state")
        return real(text, *arguments, **options)

    monkeypatch.setattr(ast, "parse", parse)
    result = codemods.repair(Project.from_texts({**TWINS, "bad.py": "poison"}))
    assert result.errors == {"bad.py": "the parser failed with SystemError: bad state"}
    assert [rewrite.path for rewrite in result.rewrites] == ["main.py"]


def test_a_broken_file_spares_the_others():
    result = codemods.repair(Project.from_texts({**TWINS, "old.py": "print 'a'"}))
    assert result.errors == {"old.py": "Python 2 syntax at line 1"}
    assert [rewrite.path for rewrite in result.rewrites] == ["main.py"]


def test_the_library_imports_neither_the_application_nor_torch_nor_libcst():
    code = "import codemods, sys; print({'devfix', 'torch', 'libcst'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
