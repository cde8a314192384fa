"""Finds the label of a finding or of a hunk."""

from benchmarks.corpus.hunks import Hunk
from benchmarks.corpus.runs import Finding
from benchmarks.corpus.tables import Row, Tables

HUNK = "safe-hunk"  # in the column `category`


def place_of(label: Row) -> tuple[str, int]:
    path, _, line = label["place"].rpartition(":")
    return path, int(line)


class Labels:
    def __init__(self, tables: Tables) -> None:
        self.rows = tables.rows("labels")
        for bug in tables.rows("known-bugs"):
            self.rows.append({**bug, "category": "", "label": "known-bug"})

    def of_finding(self, repo: str, finding: Finding) -> Row | None:
        """By place first: a false finding is no truer under another rule's name."""
        place = finding["path"], finding["line"]
        rows = (row for row in self.rows if row["repo"] == repo and row["category"] != HUNK)
        there = (row for row in rows if place_of(row) == place)
        return min(there, key=lambda row: row.get("rule") != finding["rule"], default=None)

    def of_hunk(self, repo: str, hunk: Hunk) -> Row | None:
        """By rule, and to within a line: a diff may put an insertion beside a blank one."""
        for row in self.rows:
            if row["repo"] == repo and row["category"] == HUNK and row["rule"] in hunk.rules:
                path, line = place_of(row)
                if path == hunk.path and hunk.line - 1 <= line <= hunk.end_line + 1:
                    return row
        return None
