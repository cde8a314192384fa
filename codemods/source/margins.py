"""What IPython strips from a cell's lines before it reads them: pasted prompts and indentation."""

import re
from collections.abc import Sequence

from codemods.source.scanning import literals

# Cell magics that run their body as a cell of the notebook's own Python.
RUN_PYTHON = frozenset(
    {"capture", "debug", "lprun", "memit", "mprun", "prun", "pyspark", "time", "timeit"}
)

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_INDENT = re.compile(r"[ \t]*")
_CONSOLE_START = re.compile(r"(?<![^\r\n])[ \t]*>>>")
_CONSOLE_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.)[ \t]?")
_IPYTHON_PROMPT = re.compile(r"(?:(?:\[nav\]|\[ins\])? )?In \[\d+\]: |[ \t]*\.{3,}: ?")
_CELL_MAGIC = re.compile(r"%%(\w+)")
_MAX_STACKED = 10


def split_lines(text: str) -> list[str]:
    """At the line ends that Python knows, which `str.splitlines` goes beyond."""
    return _LINE.findall(text)


def without_margins(lines: Sequence[str]) -> list[str]:
    """Each line of the result is the end of the same line of `lines`."""
    code, first = list(lines), 0
    for _ in range(_MAX_STACKED):
        code[first:] = _dedented(_without_prompts(_dedented(code[first:])))
        first += _first_code(code[first:])
        magic = _CELL_MAGIC.match(code[first]) if first < len(code) else None
        if magic is None or magic[1] not in RUN_PYTHON:
            break
        first += 1
    return code


def margin_for(line: str, neighbour: str, *, is_first: bool) -> str:
    """The margin of a new line, beside one whose margin is `neighbour`."""
    if prompt := _IPYTHON_PROMPT.search(neighbour):
        if not is_first:
            dots = "...: ".rjust(len(prompt[0].rstrip()) + 1)
            neighbour = neighbour[: prompt.start()] + dots + neighbour[prompt.end() :]
    else:
        mark = ">>> " if line[0] not in " \t)]}" else "... "
        neighbour = re.sub(r"(?:>>>|\.\.\.)[ \t]?", mark, neighbour)
    return neighbour if line.strip() else neighbour.rstrip()


def _first_code(lines: Sequence[str]) -> int:
    found = (index for index, line in enumerate(lines) if line.lstrip()[:1] not in ("", "#"))
    return next(found, len(lines))


def _dedented(lines: list[str]) -> list[str]:
    first = _first_code(lines)
    indent = _INDENT.match(lines[first]) if first < len(lines) else None
    return [line.removeprefix(indent[0]) for line in lines] if indent and indent[0] else lines


def _without_prompts(lines: list[str]) -> list[str]:
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if any(map(_IPYTHON_PROMPT.match, lines[first : first + 2])):
        return _without(_IPYTHON_PROMPT, lines)
    return _without(_CONSOLE_PROMPT, lines) if _is_console_session("".join(lines)) else lines


def _without(prompt: re.Pattern[str], lines: list[str]) -> list[str]:
    return [line[found.end() :] if (found := prompt.match(line)) else line for line in lines]


def _is_console_session(text: str) -> bool:
    """The examples in a docstring do not make it one."""
    if ">>>" not in text:
        return False
    position = 0
    try:
        for token in literals(text):
            if _CONSOLE_START.search(text, position, token.start):
                return True
            position = token.end
    except RecursionError:  # the parser will refuse the cell
        return False
    return _CONSOLE_START.search(text, position) is not None
