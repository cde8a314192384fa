import json

import pytest

from benchmarks.corpus.damage import damage


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("repair = lambda text: text.replace('bad', '(')", "apply: m.py no longer compiles"),
        ("repair = lambda text: text + '\\n'", "second apply: m.py changed again"),
        ("applying and Path('m.py').unlink(missing_ok=True)", "m.py was deleted"),
        ("applying and Path('m.orig').touch()", "m.orig was created"),
        ("1 / 0", "check: gave no report: ZeroDivisionError"),
        ("print('Traceback (most recent call last)', file=sys.stderr)", "printed a traceback"),
        ("errors = [dict(path='m.py', message='internal error')]", "m.py: internal error"),
        ("sys.exit(3)", "ended with status 3"),
        ("while True: pass", "passed the limit of 1 s"),
    ],
)
def test_a_misbehaving_build_fails(corpus, change, cause):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    code, out = corpus.run("compare", corpus.toy("old"), corpus.toy("new", change), "--cpu-limit=1")
    assert code == 2
    assert cause in out
    assert "checks passed" not in out


def test_a_remembered_failure_still_fails_but_not_as_the_old_build(corpus):
    corpus.add("a/one", {"m.py": "bad = 1\n"})
    broken = corpus.toy("broken", "repair = lambda text: text.replace('bad', '(')")
    for _ in range(2):
        code, out = corpus.run("apply", broken)
        assert code == 2
        assert "0 of 1 repositories pass" in out
    assert corpus.run("compare", broken, corpus.toy("mended"))[0] == 1


def test_a_file_that_never_compiled_is_not_damaged(corpus):
    corpus.add("a/one", {"m.py": "print bad\n"})
    code, out = corpus.run("apply", corpus.toy("toy"))
    assert code == 0
    assert "a/one: 1 hunks" in out


def test_the_corpus_is_never_imported(corpus):
    corpus.add("a/one", {"json.py": "raise SystemExit(3)\n", "devfix.py": "raise SystemExit(3)\n"})
    assert corpus.run("apply", corpus.toy("toy"))[0] == 0


def test_an_installed_package_is_repaired_as_a_copy(corpus, monkeypatch):
    module = corpus.folder / "site/some_library/__init__.py"
    module.parent.mkdir(parents=True)
    module.write_text("bad = 1\n")
    monkeypatch.syspath_prepend(corpus.folder / "site")
    assert "1 files: 1 hunks" in corpus.run("libraries", corpus.toy("toy"), "some_library")[1]
    assert module.read_text() == "bad = 1\n"
    assert (
        corpus.run("libraries", corpus.toy("bad", "repair = '('.__add__"), "some_library")[0] == 2
    )


def notebook(source, **rest):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True), **rest}]
    return {"n.ipynb": json.dumps({"cells": cells}).encode()}


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (notebook("%%time\n!ls\nx = 2"), None),
        (notebook("%%time\n!ls\nx = ("), "cell 1 no longer compiles"),
        (notebook("%%time\n!ls\nx = 2", outputs=[]), "changed outside the code"),
        ({"n.ipynb": b"{"}, "no valid notebook"),
    ],
)
def test_notebooks_are_judged_by_ipython(after, cause):
    found = list(damage(notebook("%%time\n!ls\nx = 1"), after))
    assert [cause in each for each in found] == ([True] if cause else [])
