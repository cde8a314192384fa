"""A tiny corpus of local git repositories, and builds that misbehave on request."""

import subprocess
import textwrap

from benchmarks.corpus.cli import main
from benchmarks.corpus.folders import write_folder

HEADERS = {
    "labelled-repos": "repo commit",
    "working-repos": "repo commit",
    "labels": "repo place rule category label reason",
    "known-bugs": "repo place fails_on reason",
    "real-fixes": "repo parent_commit path lines family",
    "released-bugs": "package last_buggy_version first_fixed_version path lines",
}

# Reports each line that names `bad`, and its `apply` renames that to `good`.
TOY = """
import json, sys
from pathlib import Path

applying = sys.argv[1] == "apply"
findings, errors, message, repair = [], [], "is bad", lambda text: text.replace("bad", "good")
{change}
for file in sorted(Path().rglob("*.py")):
    text = file.read_text()
    findings += [
        dict(
            rule="toy", category="crash", path=str(file), line=number, column=1, message=message,
            related=[], fix=dict(safety="safe"), fingerprint=f"{{file}} {{line}}",
        )
        for number, line in enumerate(text.splitlines(), 1)
        if "bad" in line
    ]
    if applying:
        file.write_text(repair(text))
print(json.dumps(dict(findings=findings, errors=errors)))
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    write_folder(folder, {path: textwrap.dedent(text).encode() for path, text in files.items()})
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "A commit")
    return git(folder, "rev-parse", "HEAD")


class Corpus:
    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys
        (folder / "tables").mkdir()
        for table, header in HEADERS.items():
            self.add_row(table, *header.split())

    def add_row(self, table, *cells):
        with (self.folder / "tables" / f"{table}.tsv").open("a") as file:
            print(*cells, sep="\t", file=file)

    def clone(self, repo):
        return self.folder / "clones" / repo.replace("/", "+") / "repo"

    def add(self, repo, files, table="labelled-repos"):
        pinned = commit(self.clone(repo), files)
        self.add_row(table, repo, pinned)
        return pinned

    def toy(self, name, change=""):
        files = {"codemods/__init__.py": b"", "devfix/__init__.py": b""}
        files["devfix/__main__.py"] = TOY.format(change=change).encode()
        write_folder(self.folder / name, files)
        return self.folder / name

    def run(self, *arguments):
        """The exit code, and all that was printed."""
        folders = [f"--{name}={self.folder / name}" for name in ("tables", "clones", "cache")]
        code = main([*map(str, arguments), *folders])
        return code, "".join(self.capsys.readouterr())
