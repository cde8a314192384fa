import os
import subprocess

import pytest

from codemods.source import SourceError, limits
from devfix.workspace import WorkspaceError, discover
from devfix.workspace.walking import walk
from tests.support import write_tree

TREE = {
    ".git/info/exclude": "private.py\n",
    ".gitignore": "build/\n*_old.py\n",
    "train.py": "",
    "private.py": "",
    "build/copy.py": "",
    "pkg/.gitignore": "!keep_old.py\n",
    "pkg/keep_old.py": "",
    "pkg/drop_old.py": "",
    "pkg/net.py": "",
    "my env/pyvenv.cfg": "",
    "my env/lib/thing.py": "",
    "conda/conda-meta/history": "",
    "conda/bin/tool.py": "",
}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    write_tree(tmp_path, TREE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_discovery_respects_ignore_files_and_skips_environments(tree):
    (workspace,) = discover([tree])
    assert workspace.targets == {"train.py", "pkg/keep_old.py", "pkg/net.py"}


def test_a_named_path_is_taken_even_if_ignored_and_the_rest_is_context(tree):
    (workspace,) = discover([tree / "build", tree / "private.py"])
    assert workspace.targets == {"build/copy.py", "private.py"}
    assert "train.py" in workspace.files


@pytest.mark.parametrize("pattern", ["pkg", "./pkg/", "pkg/*.py"])
def test_excluded_files_are_still_context(tree, pattern):
    (workspace,) = discover([tree], [pattern])
    assert workspace.targets == {"train.py"}
    assert "pkg/net.py" in workspace.files


def test_links_that_lead_elsewhere_are_not_followed(tree):
    (tree / "pkg/link.py").symlink_to(tree / "private.py")
    (tree / "pkg/loop").symlink_to(tree)
    assert discover([tree / "pkg"])[0].targets == {"pkg/keep_old.py", "pkg/net.py"}


def test_notebooks_are_found_but_not_their_checkpoints(tree):
    write_tree(tree, {"pkg/a.ipynb": "", "pkg/.ipynb_checkpoints/a.ipynb": "", "pkg/._net.py": ""})
    assert discover([tree / "pkg"])[0].targets == {"pkg/a.ipynb", "pkg/keep_old.py", "pkg/net.py"}


def test_a_file_that_is_named_twice_is_one_target(tree):
    (tree / "link.py").symlink_to("train.py")
    (workspace,) = discover([tree / "link.py", tree / "train.py", tree / "pkg/../train.py"])
    assert workspace.targets == {"train.py"}


def test_what_would_block_a_read_is_never_opened(tree):
    os.mkfifo(tree / "pipe.py")
    assert "pipe.py" not in discover([tree])[0].files
    with pytest.raises(WorkspaceError, match="not a Python file"):
        discover([tree / "pipe.py"])


def test_a_file_past_the_limit_is_not_read(tree):
    os.truncate(tree / "train.py", limits.MAX_FILE_BYTES + 1)
    with pytest.raises(SourceError, match="larger than the limit of 100 MB"):
        discover([tree])[0].project().source("train.py")


def test_a_folder_that_cannot_be_listed_matters_only_under_a_named_path(tree, monkeypatch):
    def scandir(folder, real=os.scandir):
        if folder.endswith("pkg"):
            raise PermissionError(13, "Permission denied")
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert discover([tree])[0].errors == {"pkg": "cannot be listed: Permission denied"}
    assert discover([tree], ["pkg"])[0].errors == discover([tree / "train.py"])[0].errors == {}


def test_suffixes_may_be_in_capitals(tree):
    write_tree(tree, {"dos/A.PY": "", "dos/B.IPYNB": ""})
    (workspace,) = discover([tree / "dos"])
    assert workspace.targets == {"dos/A.PY", "dos/B.IPYNB"} <= {*workspace.project().python_paths}


@pytest.mark.parametrize(
    "pattern",
    [
        "*.p[xy]",
        "[a-b]/",
        "/a/**/c.py",
        "b/ ",
        r"c\.py",
        "?.py",
        "*\n!b/\n!c.py",
        "*\n!*/\n!c.py",
        "c",
        "a/c.py",
    ],
)
def test_outside_a_repository_the_same_files_are_ignored_as_by_git(tmp_path, pattern):
    write_tree(
        tmp_path, {".gitignore": pattern, **dict.fromkeys(["a/b/c.py", "b/c.py", "dd.py"], "")}
    )
    found = sorted(walk(tmp_path, {}))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    expected = subprocess.check_output(listing, cwd=tmp_path, text=True).split()
    assert found == [str(tmp_path / name) for name in expected]
