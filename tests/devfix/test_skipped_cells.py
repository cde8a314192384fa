"""How the commands show what they did not read of a notebook."""

import json

from tests.bot.repositories import new_repository
from tests.support import DEVICE, HEADER, devfix, notebook, write_tree

BROKEN = notebook("import torch", "a = 1\nprint a")
OTHER = notebook("x <- 1", kernelspec={"language": "R"})


def test_a_skipped_cell_is_listed_at_its_line_of_the_file(tmp_path):
    write_tree(tmp_path, {"a.ipynb": BROKEN})
    line = BROKEN.splitlines().index(b'    "print a"') + 1
    message = "Python 2 syntax in cell 2 at line 2"
    done = devfix(tmp_path, "check", text=True)
    assert (done.returncode, done.stderr.splitlines()) == (
        0,
        ["No findings in 1 file, but 1 part was skipped.", f"skipped: a.ipynb:{line}: {message}"],
    )
    report = json.loads(devfix(tmp_path, "check", "--output-format=json").stdout)
    assert report["skipped"] == [{"path": "a.ipynb", "line": line, "message": message}]


def test_a_notebook_in_another_language_is_not_called_clean(tmp_path):
    write_tree(tmp_path, {"a.ipynb": OTHER})
    assert devfix(tmp_path, "check", text=True).stderr.splitlines() == [
        "No findings in 0 files, but 1 part was skipped.",
        "skipped: a.ipynb:1: the notebook's language is R",
    ]


def test_sarif_and_the_bot_tell_of_both(tmp_path):
    new_repository(tmp_path, {"a.ipynb": BROKEN, "b.ipynb": OTHER})
    [run] = json.loads(devfix(tmp_path, "check", "--output-format=sarif").stdout)["runs"]
    notes = run["invocations"][0]["toolExecutionNotifications"]
    places = [note["locations"][0]["physicalLocation"] for note in notes]
    assert [place["artifactLocation"]["uri"] for place in places] == ["a.ipynb", "b.ipynb"]
    assert "\n2 parts were skipped.\n" in devfix(tmp_path, "pr", "--dry-run", text=True).stderr


def test_a_column_counts_the_prompt(tmp_path):
    cells = [HEADER + DEVICE + "model = nn.Linear(4, 2).to(device)", ">>> model(torch.ones(4))"]
    write_tree(tmp_path, {"a.ipynb": notebook(*cells)})
    shown = devfix(tmp_path, "check", "--output-format=concise", text=True).stdout
    assert shown.startswith("a.ipynb:cell 2:1:11:")
