import re
import zipfile

from benchmarks.corpus.labels import Labels, place_of
from benchmarks.corpus.tables import SETS, Tables
from tests.support import ROOT


def test_findings_and_hunks_are_held_to_their_labels(corpus):
    corpus.add("a/one", {"m.py": "bad = 1\nbad = 2\nbad = 3\n" + "x = 1\n" * 9})
    for line, category, label in [
        (1, "crash", "true"),
        (2, "crash", "false"),
        (9, "crash", "true"),
        (5, "safe-hunk", "right"),
        (4, "safe-hunk", "wrong"),
    ]:
        corpus.add_row("labels", "a/one", f"m.py:{line}", "toy", category, label, "why")
    out = corpus.run("labels", corpus.toy("toy"))[1]
    assert "crash: 3 (1 false, 1 true, 1 unlabelled)" in out
    assert "hunk: 1 (1 wrong)" in out
    assert "missed: a/one m.py:9" in out
    assert "labelled true: 1 of 2 reported" in out


def test_a_fix_is_found_only_near_its_lines(corpus):
    parent = corpus.add("a/one", {"m.py": "bad = 1\n"})
    corpus.add_row("real-fixes", "a/one", parent, "m.py", "3-5", "near")
    corpus.add_row("real-fixes", "a/one", parent, "m.py", "4,9", "far")
    out = corpus.run("fixes", corpus.toy("toy"))[1]
    assert out.endswith(
        "near: 1 of 1\nfar: 0 of 1\n1 of 2 real fixes found, with 1 other findings\n"
    )


def test_a_released_bug_must_be_gone_in_the_fixed_release(corpus):
    (corpus.folder / "cache/wheels").mkdir(parents=True)
    for version, text in enumerate(["good = 1", "bad = 1", "\nbad = 1", "good = 1"]):
        with zipfile.ZipFile(corpus.folder / f"cache/wheels/lib=={version}.whl", "w") as wheel:
            wheel.writestr("m.py", text)
    for version in range(3):
        corpus.add_row("released-bugs", "lib", version, version + 1, "m.py", 1)
    out = corpus.run("released", corpus.toy("toy"))[1]
    assert "2 of 3 released bugs found; 1 are gone" in out


def test_a_deleted_move_is_noticed_by_a_new_finding(corpus):
    code = "x = ba.to(device)\ny = other.cuda()\nz = ba.to(dtype)\n"
    corpus.add("a/one", {"m.py": code, "tests/t.py": code}, "working-repos")
    main = corpus.toy("toy") / "devfix/__main__.py"
    main.write_text(main.read_text().replace('"bad" in line', 'line.endswith("ba")'))
    out = corpus.run("deletions", corpus.folder / "toy")[1]
    assert out == "not noticed: a/one m.py:2\n1 of 2 deleted moves noticed\n"


def test_every_label_is_of_a_pinned_repository():
    tables = Tables(ROOT / "benchmarks/corpus/data", [])
    pinned = {each.repo: each.commit for each in tables.snapshots(*SETS)}
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in pinned.values())
    for row in Labels(tables).rows:
        assert row["repo"] in pinned
        assert place_of(row)[1] > 0
        assert row["reason"]
