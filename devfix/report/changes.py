"""Rewrites for people to read: a diff of the code, by cell for a notebook, and its statistics."""

import difflib
from collections.abc import Iterator, Mapping

from codemods import Edit, Rewrite
from codemods.source.decoding import encoding_of
from codemods.source.languages import is_notebook
from codemods.source.notebook import Notebook
from devfix.report.patch import hunks
from devfix.report.terminal import Terminal, plural, printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_WIDEST_BAR = 40


def readable_diff(rewrites: Mapping[str, Rewrite], terminal: Terminal) -> str:
    painted = []
    for name, rewrite in rewrites.items():
        for label, lines in _sections(name, rewrite):
            painted += [terminal.paint(side + label, bold=True) for side in ("--- a/", "+++ b/")]
            painted += [terminal.paint(line, _COLOURS.get(line[:1])) for line in lines]
    return "\n".join(painted)


def statistics(rewrites: Mapping[str, Rewrite], terminal: Terminal) -> str:
    """Lines of code added and removed, in the manner of `git diff --stat`."""
    counts = {}
    for name, rewrite in rewrites.items():
        marks = [line[:1] for _, lines in _sections(name, rewrite) for line in lines]
        counts[printable(name)] = marks.count("+"), marks.count("-")
    width, most = max(map(len, counts)), max(map(sum, counts.values()))
    scale = min(_WIDEST_BAR / max(most, 1), 1)
    rows = [
        f" {name:{width}} | {added + removed:{len(str(most))}} "
        + terminal.paint("+" * max(round(added * scale), bool(added)), "green")
        + terminal.paint("-" * max(round(removed * scale), bool(removed)), "red")
        for name, (added, removed) in counts.items()
    ]
    added, removed = map(sum, zip(*counts.values(), strict=True))
    total = f"{plural(added, 'insertion')}(+), {plural(removed, 'deletion')}(-)"
    return "\n".join([*rows, f" {plural(len(counts), 'file')} changed, {total}"])


def _sections(name: str, rewrite: Rewrite) -> Iterator[tuple[str, list[str]]]:
    if not is_notebook(rewrite.path):
        encoding = encoding_of(rewrite.path, rewrite.before)
        text = hunks(_with_line_feeds(rewrite)).decode(encoding, errors="replace")
        lines = text.replace("\ufeff", "").removesuffix("\n").split("\n")
        yield name, [line.removesuffix("\r") for line in lines]
        return
    for old, new in zip(Notebook(rewrite.before).cells, Notebook(rewrite.after).cells, strict=True):
        if old.source != new.source:
            sides = ([s.decode() for s in cell.text.encode().splitlines()] for cell in (old, new))
            diff = difflib.unified_diff(next(sides), next(sides), lineterm="")
            yield f"{name}:cell {old.number}", list(diff)[2:]


def _with_line_feeds(rewrite: Rewrite) -> Rewrite:
    """To a patch, a file whose lines end in CR is one long line."""
    if b"\n" in rewrite.before:
        return rewrite
    edits = (
        Edit(e.path, e.start, e.end, e.replacement.replace(b"\r", b"\n")) for e in rewrite.edits
    )
    return Rewrite(rewrite.path, rewrite.before.replace(b"\r", b"\n"), tuple(edits))
