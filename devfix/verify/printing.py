"""Reads printed text as values: its numbers, and the words around them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

_PRECISE_DECIMALS = 3  # from here on, the last printed digit may round either way

_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|-?\b(?:nan|inf)\b")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# torch puts these on a line of their own where the last one is full.
_TENSOR_SUFFIX = re.compile(r",\s*(?:device='[\w:]+'|grad_fn=<\w+>)")
_WRAPPED_SUFFIX = re.compile(r",\n +(?=(?:dtype|size|nnz|layout|requires_grad)=)")
_DEVICE = re.compile(
    r"""
      (?:torch\.)?device\((?:type=)?'\w+(?::\d+)?'(?:,\ index=\d+)?\)
    | (?<=torch\.)cuda\. | \b(?:CUDA|CPU)(?=\w+Type\{)          # in the name of a tensor's type
    | \bis_(?:cuda|cpu)\W{1,4}(?:True|False)\b
    | (?P<quote>['"]?)(?i:\b(?:cuda|cpu|gpu)\b)(?::\d+)?(?P=quote)
    | (?i:(?<=device[=:\ ])|(?<=device['"]:)|(?<=device:))\ ?-?\d{1,2}\b(?![.,]\d)
    """,
    re.VERBOSE,
)
_NOT_A_VALUE = re.compile(
    r"""
      \b0x[0-9a-f]{6,}\b
    | \b\d{4}[-/]\d\d[-/]\d\d(?:[T_\ ]\d\d[-:_]\d\d[-:_]\d\d(?:[.,]\d+)?)?
    | \b\d+:\d\d(?::\d\d)?(?:[.,]\d+)?\b
    | \b\d[\d.]*\ ?(?:\w+/s(?:ec)?|s/\w+|[nµμum]?s|secs?|seconds?|mins?|minutes?|[KMG]i?B)\b
    | (?i:runtime|elapsed(?:[_\ ]time)?|per[_\ ]sec(?:ond)?|throughput|memory|allocated)
      ['"]?\ ?[:=]\ ?['"]?[\d.e+-]+
    | (?<=\.py:)\d+ | (?<=\.py",\ line\ )\d+                    # edits shift line numbers
    | ,\ \d+\ warnings?\b | [-=_*]{3,}                          # pytest's last line; padding
    """,
    re.VERBOSE,
)
# Reports about the source, which any edit changes: Python's warnings, and pytest's sections.
_ABOUT_THE_CODE = re.compile(
    r"""
      ^\S.*\.(?:py|ipynb):\d+:\ \w*Warning:.*\n(?:\ \ .*\n)?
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

# As tqdm leaves it: its description, and what follows the times.
_FINISHED_BAR = re.compile(r"([^\r\n]*)100%\|.*\| *(\S+)/\2 \[[^,\r\n]*,[^,\r\n]*(, .*)?\] *$")


class Printed(NamedTuple):
    text: str
    skeleton: str  # without its numbers and spaces
    numbers: tuple[float, ...]
    slack: tuple[float, ...]  # by how much each may be off, for being rounded


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def without_the_build(text: str) -> str:
    return _ABOUT_THE_BUILD.sub("", text)


def finished_bars(text: str) -> str:
    """Many programs show their results nowhere else."""
    states = (line.rstrip("\r").rpartition("\r")[2] for line in without_colour(text).split("\n"))
    bars = filter(None, map(_FINISHED_BAR.match, states))
    return "\n".join(line for line, _ in groupby(f"{bar[1]}{bar[3] or ''}" for bar in bars))


@lru_cache(maxsize=64)
def printed_lines(text: str) -> tuple[Printed, ...]:
    """Those that say something about the computation."""
    text = _TENSOR_SUFFIX.sub("", _ABOUT_THE_CODE.sub("", without_colour(text)))
    return tuple(_lines(_WRAPPED_SUFFIX.sub(", ", text)))


def _lines(text: str) -> Iterator[Printed]:
    for line in text.split("\n"):
        shown = line.rstrip("\r").rpartition("\r")[2].strip()  # a progress bar's last state
        cleaned = _NOT_A_VALUE.sub("", _DEVICE.sub("", shown)).replace("\0", "")
        numbers = _NUMBER.findall(cleaned)
        skeleton = "".join(_NUMBER.sub("\0", cleaned).split())
        only_names_a_device = not numbers and _DEVICE.search(shown)
        if skeleton and not only_names_a_device:
            yield Printed(shown, skeleton, tuple(map(float, numbers)), tuple(map(_slack, numbers)))


def _slack(number: str) -> float:
    mantissa, _, exponent = number.lower().partition("e")
    decimals = len(mantissa.partition(".")[2])
    if decimals < _PRECISE_DECIMALS:
        return 0.0
    return float(f"1.01e{int(exponent or 0) - decimals}")
