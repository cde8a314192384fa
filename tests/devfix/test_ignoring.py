"""What git ignores is left out, and nothing else is."""

import os
import shutil

import pytest

from devfix.workspace import discover
from tests.bot.repositories import FAULTY, git, new_repository, snapshot
from tests.support import cases, devfix, write_tree


def targets(folder, *names):
    found = discover([folder / name for name in names or ["."]])
    return {(w.root / name).relative_to(folder).as_posix() for w in found for name in w.targets}


def touch(folder, *names):
    write_tree(folder, dict.fromkeys(names, ""))


@pytest.fixture
def repository(tmp_path):
    folder = new_repository(tmp_path / "repository", {"main.py": "", "models/net.py": ""})
    write_tree(folder, {".gitignore": "models/\nbuild/*\n*_old.py\n"})
    touch(folder, "models/scratch.py", "build/copy.py", "new/a.py", "new/a_old.py")
    return folder


VISIBLE = {"main.py", "models/net.py", "new/a.py"}


def test_tracked_files_are_never_ignored(repository):
    assert targets(repository) == VISIBLE


def test_the_users_own_ignore_file_counts(repository, tmp_path, monkeypatch):
    write_tree(tmp_path, {"config/git/ignore": "a.py\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert targets(repository) == VISIBLE - {"new/a.py"}


def test_a_folder_of_only_ignored_files_gives_none(repository):
    touch(repository, "only/b_old.py")
    assert targets(repository, "only") == set()


@cases(
    {
        "file": ("new/a_old.py", {"new/a_old.py"}),
        "folder with a tracked file": ("models", {"models/net.py", "models/scratch.py"}),
        "folder whose contents are ignored": ("build", {"build/copy.py"}),
        "folder that is not ignored": ("new", {"new/a.py"}),
        "hidden folder": (".ci", {".ci/b.py"}),
    }
)
def test_a_named_path_is_taken(repository, case):
    touch(repository, ".ci/b.py", ".ci/b_old.py")
    assert targets(repository, case[0]) == case[1]


def test_a_project_in_an_ignored_folder_is_whole(repository):
    project = repository / "models/project"
    touch(project, "setup.py", "a.py", "b_old.py", "out/c.py")
    write_tree(project, {".gitignore": "out/\n"})
    assert discover([project / "a.py"])[0].files == {"setup.py", "a.py", "b_old.py"}
    assert targets(project) == {"setup.py", "a.py", "b_old.py"}


def test_an_inner_repository_answers_for_itself(repository, tmp_path):
    library = new_repository(tmp_path / "library", {"b_old.py": "", "gen.py": ""})
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", library, "sub")
    for name in ("nested", "build/ignored"):
        shutil.copytree(library, repository / name)
    for name in ("sub", "nested"):
        write_tree(repository / name, {".gitignore": "gen*.py\n", "gen2.py": ""})
    inner = {f"{name}/{file}" for name in ("sub", "nested") for file in ("b_old.py", "gen.py")}
    assert targets(repository) == VISIBLE | inner
    (repository / "sub/.git").unlink()
    assert targets(repository) == VISIBLE | inner - {"sub/gen.py"}


def test_a_worktree_shares_the_excludes_of_its_repository(repository, tmp_path):
    git(repository, "worktree", "add", "--quiet", tmp_path / "other")
    write_tree(repository, {".git/info/exclude": "private.py\nmodels/\n"})
    touch(tmp_path / "other", "private.py")
    assert targets(tmp_path / "other") == {"main.py", "models/net.py"}


@pytest.mark.parametrize("name", ["a b", "é\n", '"\\', ":!x", "[ab]*", "-x", os.fsdecode(b"\xff")])
def test_odd_names(repository, name):
    touch(repository, f"{name}/{name}.py", f"{name}/{name}_old.py")
    assert targets(repository) == VISIBLE | {f"{name}/{name}.py"}
    touch(repository, f"{name}/setup.py")
    assert targets(repository / name) == {f"{name}.py", "setup.py"}


def test_the_variables_of_a_hook_do_not_mislead(repository, tmp_path, monkeypatch):
    other = new_repository(tmp_path / "other", {"other.py": ""})
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert targets(repository) == VISIBLE
    assert targets(repository, "models") == {"models/net.py", "models/scratch.py"}


def test_asking_runs_and_writes_nothing(repository, tmp_path):
    git(repository, "config", "core.fsmonitor", f"touch {tmp_path}/ran; false")
    os.utime(repository / "main.py", (0, 0))  # `git status` would now refresh the index
    before = snapshot(tmp_path)
    assert targets(repository, ".", "new") == VISIBLE
    assert snapshot(tmp_path) == before
    git(repository, "ls-files")
    assert (tmp_path / "ran").exists()


def test_a_folder_that_git_cannot_list_is_an_error_unless_ignored(repository, monkeypatch):
    def scandir(folder, real=os.scandir):
        if folder.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(folder)

    for name in ("locked", "models/locked"):
        (repository / name).mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith("locked"))
    assert discover([repository])[0].errors == {"locked": "cannot be listed: Permission denied"}


@cases(
    {
        "no git": ({"PATH": ""}, "git is not installed"),
        "another owner": ({"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}, "dubious ownership"),
    }
)
def test_without_an_answer_gitignore_files_hold_and_a_warning_says_so(repository, case):
    variables, cause = case
    write_tree(repository, {"new/setup.py": "", "new/a.py": FAULTY, "new/a_old.py": FAULTY})
    no_safe_folders = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    environment = os.environ | no_safe_folders | {"GIT_CONFIG_COUNT": "0"} | variables
    done = devfix(repository / "new", "apply", env=environment, text=True)
    assert done.returncode == 0
    assert (repository / "new/a.py").read_text() != FAULTY
    assert (repository / "new/a_old.py").read_text() == FAULTY
    assert done.stderr.count("warning: ") == 1 and cause in done.stderr


def test_outside_a_repository_gitignore_files_hold(repository):
    shutil.rmtree(repository / ".git")
    assert targets(repository) == VISIBLE - {"models/net.py"}
    assert discover([repository])[0].warnings == set()


def test_a_pull_request_repairs_a_tracked_file_that_matches_gitignore(tmp_path):
    new_repository(tmp_path, {"models/net.py": FAULTY})
    write_tree(tmp_path, {".gitignore": "models/\n"})
    git(tmp_path, "add", ".gitignore")
    git(tmp_path, "commit", "--message=Ignore")
    assert "+++ b/models/net.py" in devfix(tmp_path, "pr", "--dry-run", text=True).stdout
