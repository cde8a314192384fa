"""All that a run computed, as series of numbers that can be held against another run's.

Lines that differ only in their numbers form one series, so a timing spoils only its own column.
"""

import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from itertools import zip_longest
from typing import NamedTuple

from devfix.verify.printing import finished_bars, printed_lines, without_the_build
from devfix.verify.results.files import Contents
from devfix.verify.runs import Run

_NEGLIGIBLE = 1e-7
_RUN_ID = re.compile(r"\b[\da-f]{8}(?:-?[\da-f]{4,})*\b|\d[\d_:.T-]{6,}\d")


class Form(Enum):
    TEXT = auto()
    TENSOR = auto()  # as the observer saw it
    ARRAY = auto()  # in a file
    COUNT = auto()


class Key(NamedTuple):
    form: Form
    source: str
    name: str = ""  # a line's skeleton, or an array's name within its file


class Entry(NamedTuple):
    text: str  # a line, or the dtype and shape of a tensor
    numbers: tuple[float, ...]
    slack: tuple[float, ...]  # 0 for a number that must be equal if it is whole


Series = dict[Key, list[Entry]]
Cell = tuple[int, int | None]  # a row and a column; None if the row is missing or of another shape


def files_of(run: Run) -> dict[str, list[Contents]]:
    """By their names, less any time stamp or random id."""
    found: dict[str, list[Contents]] = {}
    for path, contents in sorted(run.files.items()):
        found.setdefault(_RUN_ID.sub("*", os.path.relpath(path)), []).append(contents)
    return found


def series_of(run: Run, files: Collection[str], tolerance: float) -> Series:
    """Of the files, only those named."""
    series: Series = {}
    for key, entry in _entries(run, files, tolerance):
        series.setdefault(key, []).append(entry)
    return series


def _entries(run: Run, files: Collection[str], tolerance: float) -> Iterator[tuple[Key, Entry]]:
    yield from _text("the output", without_the_build(run.stdout) if run.native else run.stdout)
    yield from _text("the output of the cells", run.seen.printed)
    yield from _text("a progress bar", finished_bars(run.stderr))
    yield from _text("the log", "\n".join(run.seen.logged))
    for source, tensors in run.seen.tensors.items():
        for form, values in tensors:
            yield Key(Form.TENSOR, source), Entry(form, tuple(values), (_NEGLIGIBLE,) * len(values))
    for what, count in run.seen.counts.items():
        yield Key(Form.COUNT, what), Entry("", (float(count),), (0.0,))
    for name, versions in files_of(run).items():
        for contents in versions if name in files else ():
            yield from _text(name, contents.text or "")
            for array in contents.arrays:
                # An element that nearly cancels out is as imprecise as its larger neighbours.
                scale = max(map(abs, array.measures[1:]), default=0.0)
                slack = 0.0 if array.is_exact else max(scale * tolerance / 10, _NEGLIGIBLE)
                entry = Entry(array.form, array.measures, (slack,) * len(array.measures))
                yield Key(Form.ARRAY, name, array.name), entry


def _text(source: str, text: str) -> Iterator[tuple[Key, Entry]]:
    for line in printed_lines(text):
        yield Key(Form.TEXT, source, line.skeleton), Entry(line.text, line.numbers, line.slack)


def unequal(
    key: Key, first: Sequence[Entry], second: Sequence[Entry], tolerance: float
) -> Iterator[Cell]:
    for row, (a, b) in enumerate(zip_longest(first, second)):
        if a is None or b is None or (key.form is not Form.TEXT and a.text != b.text):
            yield row, None
            continue
        for column, (x, y, slack) in enumerate(zip(a.numbers, b.numbers, a.slack, strict=True)):
            is_count = slack == 0 and x.is_integer() and y.is_integer()
            margins = {"rel_tol": 0 if is_count else tolerance, "abs_tol": max(slack, _NEGLIGIBLE)}
            if not math.isclose(x, y, **margins) and not (math.isnan(x) and math.isnan(y)):
                yield row, column
