"""The fingerprints that programs get. Users keep them in baselines, alerts and pull requests."""

from inspect import cleandoc

import codemods
from codemods import Project
from codemods.catalogue import RULES
from tests.support import notebook, read_tree

_TWINS = """\
import torch


class Outer:
    class Inner:
        def größe(self, x: torch.Tensor):
            x = x + torch.ones(3)
            x = x + torch.ones(3)
            return x + torch.ones(3)
"""


def programs(checkout):
    """The checkout's fixtures, and each rule's example: for Python, also as a notebook."""
    found = {"equal findings in a nested scope": {"src/données/twins.py": _TWINS}}
    for folder in sorted(checkout.glob("fixtures/**/before")):
        files = {path: data.decode() for path, data in read_tree(folder).items()}
        found[f"fixture {folder.parent.name}"] = files
    for name, rule in RULES.items():
        text = cleandoc(rule.before) + "\n"
        found[f"example {name}"] = {"main.cpp" if rule.LANGUAGE == "cpp" else "main.py": text}
        if rule.LANGUAGE == "python":
            cells = notebook("%matplotlib inline", *text.split("\n\n\n"))
            found[f"notebook {name}"] = {"main.ipynb": cells.decode()}
    return found


def describe(files):
    """Also those of the findings that only an earlier fix uncovers."""
    found = codemods.check(Project.from_texts(files)).findings
    repair = codemods.repair(Project.from_texts(files), unsafe=True)
    fixed = [finding for proposal in repair.applied for finding in proposal.findings]
    return sorted({f"{f.rule} {f.site.path} {f.fingerprint}" for f in (*found, *fixed)})
