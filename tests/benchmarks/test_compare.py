import re
import shutil

import pytest

from tests.benchmarks.corpus import commit, git
from tests.support import ROOT

FAULTY = """\
import torch


def pad(x: torch.Tensor):
    return torch.cat([x, torch.zeros(1)])
"""


def test_devfix_equals_itself_and_differs_from_a_build_without_a_rule(corpus):
    corpus.add("a/one", {"pad.py": FAULTY})
    corpus.add_row("labels", "a/one", "pad.py:5", "tensor-on-cpu", "latent", "true", "x may move")
    code, out = corpus.run("compare", ROOT, ROOT)
    assert code == 0
    assert "1 findings, 1 hunks" in out
    assert "0 differences in 1 of 1 repositories" in out
    assert "The apply checks passed." in out

    without = corpus.folder / "without"
    shutil.copytree(next((corpus.folder / "cache/builds").iterdir()), without)
    entry = without / "devfix/__main__.py"
    entry.write_text("import sys\nsys.argv += ['--ignore', 'tensor-on-cpu']\n" + entry.read_text())
    code, out = corpus.run("compare", ROOT, without)
    assert code == 1
    assert out.startswith("tensor-on-cpu\n  finding vanished [true]: a/one pad.py:5:")
    assert "label: x may move" in out
    assert "hunk vanished: a/one pad.py:5" in out
    assert "2 differences" in out


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("message = 'is worse'", ["finding changed: a/one m.py:1:1", 'old message: "is bad"']),
        (
            "repair = lambda text: text.replace('bad', 'fine')",
            ["hunk changed: a/one m.py:1", "old +good = 1", "new +fine = 1"],
        ),
        (
            "errors = [dict(path='m.py', message='withheld')] * applying",
            ["note appeared: a/one m.py: error: withheld"],
        ),
    ],
)
def test_a_change_is_listed_once(corpus, change, expected):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    code, out = corpus.run("compare", corpus.toy("old"), corpus.toy("new", change))
    assert code == 1
    assert "1 differences" in out
    assert [text for text in expected if text not in out] == []


def test_an_edit_without_a_finding_is_listed_even_in_a_hidden_folder(corpus):
    corpus.add("a/one", {".ci/m.py": "x = 1\n"})
    new = corpus.toy("new", "repair = lambda text: text.replace('1', '2')")
    code, out = corpus.run("compare", corpus.toy("old"), new, "--no-apply-checks")
    assert code == 1
    assert out.startswith("(no finding)\n  hunk appeared: a/one .ci/m.py:1")


def test_a_commit_is_compared_with_uncommitted_work(corpus):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    checkout = corpus.toy("checkout")
    released = commit(checkout, {})
    assert corpus.run("compare", released, checkout, "--git", checkout)[0] == 0
    corpus.toy("checkout", "message = 'is worse'")
    assert corpus.run("compare", released, checkout, "--git", checkout)[0] == 1
    assert corpus.run("compare", released, "HEAD", "--git", checkout)[0] == 0


def test_the_pinned_commit_is_read_and_the_clone_is_left_alone(corpus):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    commit(corpus.clone("a/one"), {"later.py": "bad = 2\n"})
    assert "a/one: 1 hunks in 1 files" in corpus.run("apply", corpus.toy("toy"))[1]
    assert git(corpus.clone("a/one"), "status", "--porcelain") == ""


def test_results_are_remembered(corpus):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    log = corpus.folder / "log"
    toy = corpus.toy("toy", f"print(sys.argv[1], file=open({str(log)!r}, 'a'))")
    first = corpus.run("compare", toy, toy)
    assert corpus.run("compare", toy, toy) == first
    assert log.read_text().split() == ["check", "apply", "apply"]
    corpus.run("apply", toy, "--rerun")
    assert log.read_text().split() == ["check", "apply", "apply"] * 2


@pytest.mark.parametrize(
    ("options", "repos"),
    [
        ([], ["a/one", "a/two", "b/three"]),
        (["--repo", "a/*"], ["a/one", "a/two"]),
        (["--repo", "ONE", "--repo", "three"], ["a/one", "b/three"]),
        (["--set", "working"], ["b/three"]),
    ],
)
def test_repositories_are_filtered(corpus, options, repos):
    corpus.add("a/one", {})
    corpus.add("a/two", {})
    corpus.add("b/three", {}, "working-repos")
    toy = corpus.toy("toy")
    times = re.findall(r"(?m)^(?: +\d+\.\d){4}  (.*)", corpus.run("compare", toy, toy, *options)[1])
    assert times == [*repos, "total"]


def test_bad_input_is_named(corpus):
    corpus.add("a/one", {})
    toy = corpus.toy("toy")

    def error(*arguments):
        code, out = corpus.run("compare", toy, *arguments)
        assert code == 2
        return out

    assert "nowhere is neither a folder nor a commit" in error("nowhere")
    assert "is no build of devfix" in error(corpus.folder)
    assert "matches ['other']" in error(toy, "--repo", "other")
    corpus.add_row("labelled-repos", "a/gone", "1" * 40)
    assert "lacks a/gone at 11111111" in error(toy)


def test_fetch_gets_a_pinned_commit_and_goes_on_past_a_lost_repository(corpus):
    remote = corpus.folder / "remote"
    corpus.add_row("labelled-repos", "a/gone", "1" * 40)
    corpus.add_row("labelled-repos", "a/one", commit(remote / "a/one", {"m.py": "bad = 1\n"}))
    code, out = corpus.run("fetch", "--remote", remote.as_uri())
    assert code == 2
    assert "1 of 2 commits" in out
    assert "a/one: 1 hunks" in corpus.run("apply", corpus.toy("toy"), "--repo", "one")[1]
