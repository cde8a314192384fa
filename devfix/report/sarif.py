"""The report in SARIF 2.1.0, for code scanning and for editors."""

import bisect
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from inspect import cleandoc
from itertools import accumulate
from pathlib import Path
from urllib.parse import quote

from codemods import Category, Finding, Project, Proposal, Result, Rewrite, Site
from codemods.engine.catalogue import RULES, Manual
from codemods.source.decoding import encoding_of
from devfix import __version__
from devfix.report.line_hashes import LineHashes
from devfix.report.records import Location, locate, record
from devfix.report.rule_pages import rule_page
from devfix.report.workflow_log import from_top
from devfix.workspace import Workspace

__all__ = ["render"]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {Category.CRASH: "error", Category.IDIOM: "note"}

Json = dict[str, object]


def render(results: Sequence[tuple[Workspace, Result]], errors: Mapping[str, str]) -> str:
    # A notification of level `error` means that the run failed (3.20.21), and code scanning then
    # drops all of its results.
    notifications = [
        {
            "level": "warning",
            "message": _message(message),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(path)}}],
        }
        for path, message in errors.items()
    ]
    notifications += [
        {
            "level": "warning",
            "message": _message(f"Skipped: {message}"),
            "locations": [
                {"physicalLocation": {"artifactLocation": _artifact(workspace.display(site.path))}}
                if site == Site.whole_file(site.path)
                else _location(locate(workspace, result.project, site))
            ],
        }
        for workspace, result in results
        for site, message in result.skipped
    ]
    rules = list(map(_rule, RULES.values()))
    run = {
        "tool": {"driver": {"name": "devfix", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [each for workspace, result in results for each in _results(workspace, result)],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: Manual) -> Json:
    why = " ".join(cleandoc(rule.why).split())
    return {
        "id": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(why),
        "help": {**_message(why), "markdown": _without_placeholders(rule_page(rule))},
        "defaultConfiguration": {"level": _LEVELS.get(rule.categories[0], "warning")},
        "properties": {"tags": list(rule.categories)},
    }


def _results(workspace: Workspace, result: Result) -> Iterator[Json]:
    hashes = cache(lambda path: LineHashes(result.project.stored(path)))
    for finding in result.findings:
        yield _result(workspace, result.project, finding, hashes(finding.site.path))


def _result(workspace: Workspace, project: Project, finding: Finding, hashes: LineHashes) -> Json:
    shown = record(workspace, project, finding)
    # Code scanning shows a related location only if the message links to it.
    evidence = [_link(text, number) for number, (_, text) in enumerate(shown.related, 1)]
    advice = finding.advice or (finding.fix and finding.fix.message)
    lines = [_plain(finding.message), *evidence, *([_plain(advice)] if advice else [])]
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": _LEVELS.get(finding.category, "warning"),
        "message": {"text": "\n".join(lines)},
        "locations": [_location(shown.location)],
        "relatedLocations": [
            {"id": number, **_location(place), "message": _message(text)}
            for number, (place, text) in enumerate(shown.related, 1)
        ],
        "partialFingerprints": {
            "devfix/v1": finding.fingerprint,
            "primaryLocationLineHash": hashes.of(shown.location.line),
        },
        "properties": {"category": finding.category},
    }
    if fix := finding.fix:
        warning = "" if fix.is_safe else f" (unsafe: {fix.unsafe_because})"
        rewrites = Proposal(fix, (finding,), project).rewrites
        result["fixes"] = [
            {
                "description": _message(fix.message + warning),
                "artifactChanges": [_change(workspace, each) for each in rewrites],
                "properties": {"safety": "safe" if fix.is_safe else "unsafe"},
            }
        ]
    return result


def _without_placeholders(text: str) -> str:
    """In every message, `{0}` stands for an argument (3.11.5)."""
    return text.replace("{", "{{").replace("}", "}}")


def _escaped(text: str) -> str:
    return _without_placeholders(re.sub(r"[\\\[\]]", r"\\\g<0>", text))


def _link(text: str, location_id: int) -> str:
    return f"[{_escaped(text)}]({location_id})"


def _plain(text: str) -> str:
    """Outside a link, a viewer may show the escapes (3.11.6). Only `layers[0](x)` needs them."""
    return _escaped(text) if "](" in text else _without_placeholders(text)


def _message(text: str) -> Json:
    return {"text": _plain(text)}


def _artifact(path: str) -> Json:
    name = from_top(path)
    if name.startswith("../") or os.path.isabs(name):
        return {"uri": Path(os.path.abspath(path)).as_uri()}
    return {"uri": quote(os.fsencode(name)), "uriBaseId": "%SRCROOT%"}


def _location(location: Location) -> Json:
    region = {"startLine": location.line, "endLine": location.end_line}
    if not location.cell:  # a cell's columns are not those of the JSON file
        region |= {"startColumn": location.column, "endColumn": location.end_column}
    return {"physicalLocation": {"artifactLocation": _artifact(location.path), "region": region}}


def _change(workspace: Workspace, rewrite: Rewrite) -> Json:
    data = rewrite.before
    encoding = encoding_of(rewrite.path, data)
    ended = (line for line in data.splitlines(keepends=True) if line.endswith((b"\r", b"\n")))
    starts = [0, *accumulate(map(len, ended))]

    def position(end: str, offset: int) -> dict[str, int]:
        line = bisect.bisect_right(starts, offset)
        text = data[starts[line - 1] : offset].decode(encoding, "replace").removeprefix("\ufeff")
        return {f"{end}Line": line, f"{end}Column": len(text) + 1}

    replacements = [
        {
            "deletedRegion": position("start", edit.start) | position("end", edit.end),
            "insertedContent": {"text": edit.replacement.decode(encoding, "replace")},
        }
        for edit in rewrite.edits
    ]
    artifact = _artifact(workspace.display(rewrite.path))
    return {"artifactLocation": artifact, "replacements": replacements}
