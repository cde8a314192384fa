"""Whether `apply` broke a file. Python and IPython are the judges, not devfix's own readers."""

import ast
import json
from collections.abc import Iterator
from typing import Any

from benchmarks.corpus.git import Files


def changed_paths(before: Files, after: Files) -> list[str]:
    return sorted(path for path in before | after if before.get(path) != after.get(path))


def damage(before: Files, after: Files) -> Iterator[str]:
    for path in changed_paths(before, after):
        if path not in before or path not in after:
            yield f"{path} was {'created' if path in after else 'deleted'}"
        elif path.lower().endswith(".ipynb"):
            yield from (f"{path} {why}" for why in _notebook_damage(before[path], after[path]))
        elif path.lower().endswith((".py", ".pyi")):
            error = _syntax_error(after[path])
            if error and not _syntax_error(before[path]):
                yield f"{path} no longer compiles: {error}"


def _syntax_error(code: str | bytes, flags: int = 0) -> str | None:
    try:
        compile(code, "code", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return str(error)
    return None


def _notebook_damage(before: bytes, after: bytes) -> Iterator[str]:
    try:
        (old_rest, old_cells), (new_rest, new_cells) = _split(before), _split(after)
    except (ValueError, KeyError, TypeError) as error:
        yield f"was changed, and is no valid notebook: {error}"
        return
    if old_rest != new_rest:
        yield "was changed outside the code of its cells"
        return
    for number, old in old_cells.items():
        new = new_cells[number]
        if new != old and (why := _cell_error(new)) and not _cell_error(old):
            yield f"cell {number} no longer compiles: {why}"


def _split(data: bytes) -> tuple[Any, dict[int, str]]:
    """The notebook without its code, and the code by the number of its cell."""
    notebook = json.loads(data)
    cells = enumerate(notebook["cells"], 1)
    code = {n: "".join(cell.pop("source")) for n, cell in cells if cell["cell_type"] == "code"}
    return notebook, code


def _cell_error(code: str) -> str | None:
    from IPython.core.inputtransformer2 import TransformerManager  # slow, and seldom needed

    manager: Any = TransformerManager
    # The body of a cell magic such as `%%time` becomes a string, which would always compile.
    while code.lstrip().startswith("%%"):
        code = code.lstrip().partition("\n")[2]
    return _syntax_error(manager().transform_cell(code), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
