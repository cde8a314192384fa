"""Compares what two runs computed: their text, and measures of their tensors.

Text is compared line by line. Lines that differ only in their numbers form one series, so that
the order in which processes print does not matter, and a timing spoils only its own column.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from devfix.verify.runs import Device, Run

# A real GPU rounds differently when an operation moves to it, and convolves in TF32.
_TOLERANCE = {Device.CPU: 1e-4, Device.SIMULATED: 1e-4, Device.REAL: 1e-3}
_NEGLIGIBLE = 1e-7
_PRECISE_DECIMALS = 3  # from here on, the last printed digit may round either way
_MAX_QUOTE = 100

_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|-?\b(?:nan|inf)\b")
_NOT_A_VALUE = re.compile(
    r"""
      \x1b\[[\d;?]*[A-Za-z]                                     # colours
    | ,\s*device='[\w:]+' | ,\s*grad_fn=<\w+>                   # in a printed tensor
    | (?i:\b(?:cuda|cpu|gpu)\b)(?::\d+)? | ,\ index=\d+(?=\))   # devices
    | \b(?:CUDA|CPU)(?=\w+Type\{)                               # in a tensor that C++ prints
    | \b0x[0-9a-f]{6,}\b
    | \b\d{4}[-/]\d\d[-/]\d\d(?:[T_\ ]\d\d[-:_]\d\d[-:_]\d\d(?:[.,]\d+)?)?
    | \b\d+:\d\d(?::\d\d)?(?:[.,]\d+)?\b
    | \b\d[\d.]*\ ?(?:\w+/s(?:ec)?|s/\w+|[nµum]?s|secs?|seconds?|mins?|minutes?|[KMG]i?B)\b
    | (?<=\.py:)\d+ | (?<=\.py",\ line\ )\d+                    # edits shift line numbers
    | ,\ \d+\ warnings?\b | [-=_*]{3,}                          # pytest's last line; padding
    """,
    re.VERBOSE,
)
# Reports about the source, which any edit changes: Python's warnings, and pytest's sections.
_ABOUT_THE_CODE = re.compile(
    r"""
      ^\S.*\.py:\d+:\ \w*Warning:.*\n(?:\ \ .*\n)?
    | ^[-=]+\ (?:warnings\ summary|slowest\ |tests\ coverage|coverage:).*\n
      (?:(?!=+\ |\d+\ (?:passed|failed)).*\n)*
    """,
    re.VERBOSE | re.MULTILINE,
)
# What CMake, Make and Ninja print. An edit changes the compiler's warnings, and -j their order.
_ABOUT_THE_BUILD = re.compile(
    r"""
      ^\[(?:[\ \d]{3}%|\d+/\d+)\]\ (?:Building|Built\ target|Linking|Generating|Re-running)\b.*\n
    | ^--\ (?:Configuring|Generating)\ done.*\n
    | ^(?:In\ file\ included|\ +)\ from\ .+:\d+[,:]\n
    | ^\S.*\.(?:c|h)(?:c|h|pp|xx|u|uh)?:(?:\d+:(?:\d+:)?\ +(?:warning:|note:|required)|\ In\ ).*\n
      (?:[\ \d]+\ \|.*\n)*
    """,
    re.VERBOSE | re.MULTILINE,
)


class _Entry(NamedTuple):
    text: str
    numbers: tuple[float, ...]
    slack: tuple[float, ...]


class _Key(NamedTuple):
    source: str
    skeleton: str | None  # None for a series of tensors


_Series = dict[_Key, list[_Entry]]


@dataclass(frozen=True)
class Difference:
    source: str
    before: str | None
    after: str | None
    is_text: bool

    def __str__(self) -> str:
        if not self.is_text:
            return f"{self.source}: {self.before or 'absent'} became {self.after or 'absent'}"
        if self.before is None:
            return f"{self.source} gained `{self.after}`"
        if self.after is None:
            return f"{self.source} lost `{self.before}`"
        return f"in {self.source}, `{self.before}` became `{self.after}`"


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    unstable: list[str]  # where runs of the same code differ as well


def compare_values(before: Run, after: Run, repeats: Sequence[tuple[Run, Run]] = ()) -> Comparison:
    """What differs within one of the `repeats`, two runs of the same code, does not count."""
    tolerance = _TOLERANCE[after.device]
    old, new = _series(before), _series(after)
    pairs = [(_series(first), _series(second)) for first, second in repeats]
    is_random = any(
        any(_unequal(entries, second.get(key, []), tolerance))
        for first, second in pairs
        for key, entries in first.items()
        if key.skeleton is None
    )
    differences, unstable = [], []
    for key, entries in old.items():
        if key.skeleton is None and key not in new:
            continue  # a class was renamed or wrapped; a kind of line that is new is no harm either
        cells = list(_unequal(entries, new.get(key, []), tolerance))
        if not cells:
            continue
        noise = [c for a, b in pairs for c in _unequal(a.get(key, []), b.get(key, []), tolerance)]
        if is_random and key.skeleton is not None:
            # A label or a coarse figure, such as an accuracy, can repeat by chance.
            cells = [(r, c) for r, c in cells if c is not None and entries[r].slack[c]]
        row = _first_stable_row(cells, noise, is_text=key.skeleton is not None)
        if row is None:
            line = _quote(entries[0].text, 0)
            unstable.append(key.source if key.skeleton is None else f"`{line}`")
        else:
            differences.append(_difference(key, row, old, new))
    return Comparison(differences, list(dict.fromkeys(unstable)))


def _unequal(
    first: Sequence[_Entry], second: Sequence[_Entry], tolerance: float
) -> Iterator[tuple[int, int | None]]:
    """Rows and columns. The column is None where a row is missing, or of another shape."""
    for row, (a, b) in enumerate(zip_longest(first, second)):
        if a is None or b is None or (not a.slack and a.text != b.text and a.numbers):
            yield row, None
            continue
        for column, (x, y, slack) in enumerate(zip_longest(a.numbers, b.numbers, a.slack)):
            margin = max(slack or 0.0, _NEGLIGIBLE)
            is_count = slack == 0 and x.is_integer() and y.is_integer()
            is_close = math.isclose(x, y, rel_tol=0 if is_count else tolerance, abs_tol=margin)
            if not is_close and not (math.isnan(x) and math.isnan(y)):
                yield row, column


def _first_stable_row(
    cells: Sequence[tuple[int, int | None]],
    noise: Sequence[tuple[int, int | None]],
    *,
    is_text: bool,
) -> int | None:
    columns = {column for _, column in noise}
    if is_text:  # if the number of such lines varies, their rows do not even correspond
        stable = (row for row, column in cells if columns.isdisjoint((column, None)))
    else:  # once a computation has strayed, all that follows is suspect
        start = min((row for row, _ in noise), default=math.inf)
        stable = (row for row, _ in cells if row < start)
    return next(stable, None)


def _difference(key: _Key, row: int, old: _Series, new: _Series) -> Difference:
    before, after = (next(iter(each.get(key, [])[row:]), None) for each in (old, new))
    if key.skeleton is None:
        first, second = (entry and entry.text for entry in (before, after))
        if before and after and first == second:
            first, second = _described(before, after)
        return Difference(key.source, first, second, is_text=False)
    if after is None:  # its words have changed, so show the likeliest successor
        novel = [k for k in new if k.source == key.source and k not in old and k.skeleton]
        start = key.skeleton[:4]
        after = next((new[k][0] for k in novel if (k.skeleton or "").startswith(start)), None)
    texts = [entry.text for entry in (before, after) if entry]
    columns = enumerate(zip(*texts, strict=False))
    parting = next((index for index, letters in columns if len(set(letters)) > 1), 0)
    skip = max(parting - _MAX_QUOTE // 2, 0)
    first, second = (entry and _quote(entry.text, skip) for entry in (before, after))
    return Difference(key.source, first, second, is_text=True)


def _described(before: _Entry, after: _Entry) -> tuple[str, str]:
    first, second = (f"{each.numbers[0] - each.numbers[1]:.6g}" for each in (before, after))
    if first == second:
        return f"a {before.text}", "one with other values"
    return f"a mean magnitude of {first}", second


def _quote(text: str, skip: int) -> str:
    skip *= len(text) > _MAX_QUOTE
    end = skip + _MAX_QUOTE
    return "..." * bool(skip) + text[skip:end] + "..." * (len(text) > end)


def _series(run: Run) -> _Series:
    output = _ABOUT_THE_BUILD.sub("", run.stdout) if run.native else run.stdout
    texts = {
        "the output": _ABOUT_THE_CODE.sub("", output),
        "the log": "\n".join(run.seen.logged),
    }
    texts |= {os.path.relpath(path): text for path, text in run.written.items()}
    series: _Series = {}
    for source, text in texts.items():
        for line in text.split("\n"):
            shown = line.rstrip("\r").rpartition("\r")[2].strip()  # a progress bar's last state
            cleaned = _NOT_A_VALUE.sub("", shown)
            numbers = _NUMBER.findall(cleaned)
            skeleton = "".join(_NUMBER.sub("\0", cleaned).split())
            if skeleton:
                entry = _Entry(shown, tuple(map(float, numbers)), tuple(map(_slack, numbers)))
                series.setdefault(_Key(source, skeleton), []).append(entry)
    for source, tensors in run.seen.tensors.items():
        series[_Key(source, None)] = [_Entry(form, tuple(values), ()) for form, values in tensors]
    return series


def _slack(number: str) -> float:
    mantissa, _, exponent = number.lower().partition("e")
    decimals = len(mantissa.partition(".")[2])
    if decimals < _PRECISE_DECIMALS:
        return 0.0
    return float(f"1.01e{int(exponent or 0) - decimals}")
