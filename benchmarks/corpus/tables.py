"""The tables of pinned code, labels and bugs."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.errors import SetupError

Row = dict[str, str]
SETS = ("labelled", "working")


@dataclass(frozen=True)
class Tables:
    folder: Path
    patterns: Sequence[str]  # over repositories and packages; none means all

    def rows(self, table: str) -> list[Row]:
        lines = (self.folder / f"{table}.tsv").read_text("utf-8").splitlines()
        rows = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row for row in rows if self._is_wanted(row.get("repo") or row["package"])]

    def _is_wanted(self, name: str) -> bool:
        spellings = (name.lower(), name.lower().rpartition("/")[2])
        patterns = self.patterns or ["*"]
        return any(fnmatchcase(each, pattern.lower()) for each in spellings for pattern in patterns)

    def required(self, *tables: str) -> list[Row]:
        """A run over nothing would look like a success."""
        rows = [row for table in tables for row in self.rows(table)]
        if not rows:
            raise SetupError(f"nothing in {' or '.join(tables)} matches {list(self.patterns)}")
        return rows

    def snapshots(self, *sets: str) -> list[Snapshot]:
        rows = self.required(*(f"{name}-repos" for name in sets))
        return [Snapshot(row["repo"], row["commit"]) for row in rows]


def line_numbers(spans: str) -> list[int]:
    """`3,7-9` as [3, 7, 8, 9]."""
    bounds = [[int(number) for number in span.split("-")] for span in spans.split(",")]
    return [line for span in bounds for line in range(span[0], span[-1] + 1)]
