import pytest

import codemods
from codemods import Category, Finding, Project, Selection, Site
from codemods.engine.suppressions import Suppressions
from tests.support import UNMOVED_BATCH, cases, changes, findings, program, repaired

HEADER = "for x, y in loader:"


def with_header(header):
    return program(UNMOVED_BATCH.replace(HEADER, header))


@cases(
    {
        "rule": f"{HEADER}  # devfix: ignore[batch-not-moved]",
        "category": f"{HEADER}  # devfix: ignore[crash]",
        "several": f"{HEADER}  #devfix:ignore [move-in-loop, batch-not-moved,] - on purpose",
        "all rules": f"{HEADER}  # devfix: ignore",
        "with a reason": f"{HEADER}  # devfix: ignore (the hook moves it)",
        "after another tool's": f"{HEADER}  # noqa: B007  # devfix: ignore[crash]",
        "end of a long header": "for x, y in (\n    loader\n):  # devfix: ignore[crash]",
        "whole file": f"# devfix: ignore-file\n{HEADER}",
        "a rule in the whole file": f"# devfix: ignore-file[batch-not-moved]\n{HEADER}",
    }
)
def test_a_suppressed_finding_is_neither_reported_nor_fixed(case):
    assert findings(with_header(case)) == []
    assert changes(with_header(case), unsafe=True) == []


@cases(
    {
        "another rule": f"{HEADER}  # devfix: ignore[move-in-loop]",
        "another rule in the file": f"# devfix: ignore-file[idiom]\n{HEADER}",
        "the statement above": f"pass  # devfix: ignore\n{HEADER}",
        "the body": f"{HEADER}\n    pass  # devfix: ignore",
        "a string": f"'# devfix: ignore-file'\n{HEADER}",
        "prose": f"{HEADER}  # ask devfix: ignore it?",
        "a note": f"{HEADER}  # devfix: note the hook",
    }
)
def test_near_misses_suppress_nothing(case):
    assert changes(with_header(case)) == ["+x = x.to(device)"]


def test_a_comment_on_a_line_of_its_own_covers_the_next_statement():
    assert findings(with_header(f"# devfix: ignore[crash]\n# on purpose\n{HEADER}")) == []


@cases(
    {
        "rule": ("ignore[batch-not-move]", "did you mean `batch-not-moved`?"),
        "directive": ("ignore_file", "did you mean `ignore-file`?"),
        "another tool's verb": ("disable=crash", "write `ignore` or `ignore-file`"),
        "brackets": ("ignore(crash)", "ignore[rule, other-rule]"),
        "unclosed": ("ignore[crash", "ignore[rule, other-rule]"),
        "empty": ("ignore[]", "ignore[rule, other-rule]"),
    }
)
def test_a_mistyped_comment_is_an_error_that_protects_its_file(case):
    directive, hint = case
    files = with_header(f"{HEADER}  # devfix: {directive}")
    result = codemods.repair(Project.from_texts(files))
    assert "comment at line 10" in result.errors["main.py"]
    assert hint in result.errors["main.py"]
    assert result.rewrites == []


def test_moves_that_must_agree_are_withheld_together():
    files = program(
        "model = nn.Linear(2, 2).cuda()\nmodel(torch.ones(2).cuda())  # devfix: ignore\n",
        device=False,
    )
    (finding,) = findings(files)
    assert finding.fix is None
    assert "withheld" in finding.advice


@pytest.mark.parametrize("comment", ["", "# devfix: ignore-file\n"])
def test_a_fix_does_not_reach_into_a_file_that_ignores_its_rule(comment):
    files = program(
        "from lib import make\nnn.Linear(2, 2).cuda()(make())",
        lib=comment + "def make():\n    return torch.ones(2).cuda()",
        device=False,
    )
    selection = Selection(ignore_in={} if comment else {"lib.py": frozenset({"portability"})})
    result = codemods.repair(Project.from_texts(files), selection=selection)
    assert result.rewrites == []
    assert [finding.site.path for finding in result.findings] == ["main.py"]


@pytest.mark.parametrize("comment", ["// devfix: ignore[crash]", "/* devfix: ignore */"])
def test_the_comments_of_other_languages_work_alike(comment):
    finding = Finding(Category.CRASH, Site("a.cpp", 3, 0, 3, 1), "it", "message", rule="any")
    suppressions = Suppressions([(3, comment)])
    assert suppressions.covers(finding, [3])
    assert not suppressions.covers(finding, [2, 4])


@cases(
    {
        "it is moved": "for i in range(2):\n    {comment}\n    m.cuda()\n    print(i)\n",
        "it is the anchor": "if a:\n    {comment}\n    for i in z.cuda():\n        m.to(device)\n",
    }
)
def test_another_fix_does_not_part_a_statement_from_its_comment(case):
    comment = "# devfix: ignore[hard-coded-cuda]"
    start = "m = nn.Linear(4, 2).to(device)\nz = torch.ones(2)\n"
    files = program(start + case.format(comment=comment))
    after = repaired(files)["main.py"].decode()
    assert after != files["main.py"]
    assert ".cuda()" in after.partition(comment)[2].splitlines()[1]
