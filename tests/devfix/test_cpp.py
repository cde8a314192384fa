"""The commands on C++ files."""

import json
import subprocess
import sys

import pytest

from tests.bot.repositories import FAULTY, commit, new_repository
from tests.codemods.libtorch.programs import module
from tests.support import devfix, read_tree, write_tree

BROKEN = module("/* é */ fc = nn::Linear(4, 2);")["main.cpp"]
MENDED = BROKEN.replace("nn::Linear(4, 2)", 'register_module("fc", nn::Linear(4, 2))')
UNPARSED = BROKEN.replace("return fc(x);", "return fc(x) @;")


def report(folder, *arguments):
    return json.loads(devfix(folder, "check", "--output-format=json", *arguments).stdout)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_the_report_the_patch_and_apply_agree(tmp_path, encoding):
    before, after = ({"net.cpp": text.encode(encoding)} for text in (BROKEN, MENDED))
    write_tree(tmp_path, before)
    (finding,) = report(tmp_path)["findings"]
    assert (finding["line"], finding["column"], finding["end_column"]) == (6, 13, 15)
    sarif = json.loads(devfix(tmp_path, "check", "--output-format=sarif").stdout)
    (change,) = sarif["runs"][0]["results"][0]["fixes"][0]["artifactChanges"]
    assert change["replacements"][0]["deletedRegion"]["startColumn"] == 18
    subprocess.run(
        ["git", "apply"], input=devfix(tmp_path, "diff").stdout, cwd=tmp_path, check=True
    )
    assert read_tree(tmp_path) == after
    write_tree(tmp_path, before)
    assert devfix(tmp_path, "apply").returncode == 0
    assert read_tree(tmp_path) == after


def test_python_and_cpp_in_one_run(tmp_path):
    write_tree(tmp_path, {"csrc/net.hpp": BROKEN, "train.py": FAULTY})
    rules = [each["rule"] for each in report(tmp_path)["findings"]]
    assert rules == ["cpp-unregistered-submodule", "batch-not-moved"]
    assert len(report(tmp_path, "--ignore=cpp-unregistered-submodule")["findings"]) == 1


def test_standard_input(tmp_path):
    done = devfix(tmp_path, "apply", "-", "--stdin-filename=net.cc", input=BROKEN.encode())
    assert done.stdout == MENDED.encode()


def test_a_skipped_class_is_named_and_is_no_failure(tmp_path):
    write_tree(tmp_path, {"net.cpp": UNPARSED})
    message = "`Net` did not parse cleanly at line 9"
    for command in ("check", "diff", "apply"):
        done = devfix(tmp_path, command, "--unsafe-fixes", text=True)
        assert (done.returncode, done.stdout) == (0, "")
        assert f"skipped: net.cpp:4: {message}" in done.stderr
    assert report(tmp_path)["skipped"] == [{"path": "net.cpp", "line": 4, "message": message}]
    assert message in devfix(tmp_path, "check", "--output-format=sarif", text=True).stdout
    assert read_tree(tmp_path) == {"net.cpp": UNPARSED.encode()}


def test_other_cpp_files_are_not_even_parsed(tmp_path):
    write_tree(tmp_path, {"a.cpp": '#include "a.h"\n<<<<<<< HEAD\n', "a.h": b"\xff\xfe@\0"})
    command = [sys.executable, "-X", "importtime", "-m", "devfix", "check"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "No findings in 2 files" in done.stderr
    assert "tree_sitter" not in done.stderr


def test_an_unpacked_libtorch_is_left_out(tmp_path):
    write_tree(
        tmp_path, {f"libtorch/include/{name}/a.h": BROKEN for name in ("ATen", "c10", "torch")}
    )
    assert report(tmp_path)["findings"] == []


def test_only_new_findings(tmp_path):
    folder = new_repository(tmp_path / "project", {"old.cpp": BROKEN})
    commit(folder, {"old.cpp": "\n" + BROKEN, "new.cpp": BROKEN})
    found = report(folder, "--changed-since=HEAD^")["findings"]
    assert [each["path"] for each in found] == ["new.cpp"]


def test_a_pull_request(tmp_path):
    folder = new_repository(tmp_path / "project", {"net.cpp": BROKEN, "other.cpp": UNPARSED})
    done = devfix(folder, "pr", "--dry-run", text=True)
    assert done.returncode == 0, done.stderr
    assert '+    /* é */ fc = register_module("fc"' in done.stdout
    assert "did not parse cleanly" in done.stdout.partition("## Not checked")[2]
