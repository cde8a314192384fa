"""The last look at an edited file, which does not rely on any rule being right."""

import ast
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from codemods.edits import Edit, Rewrite
from codemods.source import Project, Source, SourceError, Text
from codemods.source.limits import overflowed_parser


def damage(project: Project, edited: Project, edits: Sequence[Edit]) -> str | None:
    """What is wrong with the file that these sorted edits change, if anything."""
    if any(first.end > second.start for first, second in pairwise(edits)):
        return "its edits overlap"
    before = project.text(edits[0].path)
    try:
        after = edited.text(before.path)
    except SourceError as error:
        return f"the result cannot be parsed: {error}"
    if after.data != Rewrite(before.path, before.data, tuple(edits)).after:
        return "the notebook's cells are not what was meant"
    if _has_new_errors(before, after):
        return "the result does not compile"
    return "it loses a comment" if _comments(before) - _comments(after) else None


def _comments(source: Text) -> Counter[str]:
    return Counter(text for _, text in source.comments())


def _has_new_errors(before: Text, after: Text) -> bool:
    if after.syntax_errors > before.syntax_errors:
        return True
    if isinstance(before, Source) and isinstance(after, Source):
        # Where the text is a notebook's, or newer than the interpreter, the tree has to tell.
        return not _compiles(after.data) and (
            _compiles(before.data) or (not _compiles(after.tree) and _compiles(before.tree))
        )
    return False


def _compiles(code: bytes | ast.Module) -> bool:
    flags = 0 if isinstance(code, bytes) else ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(code, "<edited>", "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError):
            return False
        except MemoryError as error:
            if isinstance(code, bytes) and overflowed_parser(error, code):
                return False
            raise
    return True
