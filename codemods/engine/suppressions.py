"""`# devfix: ignore[rule]` and `# devfix: ignore-file[rule]`, in comments of any language."""

import re
from collections.abc import Iterable

from codemods.engine.selection import did_you_mean, validate_names
from codemods.findings import Finding
from codemods.source import Site, SourceError, Text

MARKER = b"devfix"
_DIRECTIVE = re.compile(r"(?:#|//|/\*)\s*devfix\s*:\s*([\w-]+)")
_NAMES = re.compile(r"\s*\[([^\]]*\w[^\]]*)\]")
_ATTEMPT_AT_NAMES = re.compile(r"\s*[\[=]|[(:]")
_VERBS = ("ignore", "ignore-file")
_VERBS_OF_OTHER_TOOLS = ("disable", "noqa", "off", "skip", "skip-file", "skip_file")
_EVERYTHING = "*"
_WHOLE_FILE = 0


class Suppressions:
    """What one file's comments, given with their lines, switch off. Raises `SourceError`."""

    def __init__(self, comments: Iterable[tuple[int, str]] = ()) -> None:
        self._names: dict[int, set[str]] = {}
        for line, comment in comments:
            for directive in _DIRECTIVE.finditer(comment):
                try:
                    names = _names(directive)
                except ValueError as error:
                    raise SourceError("bad `devfix:` comment", line, str(error)) from None
                key = _WHOLE_FILE if directive[1] == "ignore-file" else line
                self._names.setdefault(key, set()).update(names)

    def __bool__(self) -> bool:
        return bool(self._names)

    def covers(self, finding: Finding, lines: Iterable[int]) -> bool:
        """Whether this kind of finding is ignored in the whole file or on one of the lines."""
        wanted = {_EVERYTHING, finding.rule, finding.category}
        return any(wanted.intersection(self._names.get(line, ())) for line in (_WHOLE_FILE, *lines))


def _names(directive: re.Match[str]) -> list[str]:
    verb, comment = directive[1], directive.string
    if verb not in _VERBS:
        hint = did_you_mean(verb, _VERBS, likeness=0.75)
        if hint is None and verb not in _VERBS_OF_OTHER_TOOLS:
            return []  # a remark
        raise ValueError(f"`{verb}` is no directive; {hint or 'write `ignore` or `ignore-file`.'}")
    listed = _NAMES.match(comment, directive.end())
    if listed is None:
        if _ATTEMPT_AT_NAMES.match(comment, directive.end()):
            raise ValueError(f"write it as `{verb}[rule, other-rule]`.")
        return [_EVERYTHING]
    names = listed[1].replace(",", " ").split()
    validate_names(names)
    return names


def governing_lines(source: Text, site: Site) -> range:
    """Where a comment speaks of a site: in its statement, or in the comment lines just above."""
    lines = source.statement_lines(site)
    first = lines.start
    while first > 1 and source.lines[first - 2].lstrip().startswith(source.COMMENT_OPENERS):
        first -= 1
    return range(first, lines.stop)
