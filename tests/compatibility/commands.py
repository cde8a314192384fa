"""What a run of the command shows: its exit code, its JSON, and which findings are silenced."""

import json
import re
import shlex
from collections import Counter

from tests.support import devfix, write_tree

# Programs act on these values. Of any other, such as a message, only the type is held.
_HELD = re.compile(
    r"\.findings\[\]\.(rule|category|path|line|column|cell|cell_line|fingerprint|fix\.safety)"
    r"|\.(errors|skipped)\[\]\.path|\.verdict|\.runs\[\]\.(device|\w+\.passed)"
    r"|\.(problems|expected_changes)\[\]\.(kind|device)|\.values_compared_on\[\]|\.version"
    r"|\.runs\[\]\.results\[\]\.(ruleId|level|partialFingerprints\..*|properties\.category)"
)


def describe(scenario, folder, python):
    """`python` is the shell command for an interpreter that has torch."""
    files = scenario["files"]
    write_tree(folder, {path: text.encode() for path, text in files.items()})
    arguments = [each.replace("{python}", python) for each in shlex.split(scenario["command"])]
    done = devfix(folder, *arguments, input=scenario.get("stdin", ""), text=True)
    facts = {"exit code": done.returncode}
    if done.stdout.startswith("{"):
        report = json.loads(done.stdout)
        facts["json"] = sorted(set(outline(report)))
    if "counts" in scenario:
        found = Counter((each["path"], each["rule"]) for each in report["findings"])
        code = [path for path in files if not path.endswith(".toml")]
        facts["findings"] = {p: {rule: found[p, rule] for rule in scenario["counts"]} for p in code}
    if "writes" in scenario:
        facts["written"] = {p: scenario["writes"] in (folder / p).read_text() for p in files}
    return facts


def outline(value, path=""):
    """A line for each key, with its type or its value."""
    if isinstance(value, dict | list):
        yield f"{path}: {type(value).__name__}"
        for key, each in value.items() if isinstance(value, dict) else ((None, v) for v in value):
            yield from outline(each, f"{path}[]" if key is None else f"{path}.{key}")
    else:
        yield f"{path} = {value}" if _HELD.fullmatch(path) else f"{path}: {type(value).__name__}"
