"""The manuals of the rules of all languages, in the order in which their fixes are applied."""

from codemods import rules
from codemods.libtorch.manuals import MANUALS
from codemods.rules.rule import Manual

__all__ = ["RULES", "Manual"]

RULES: dict[str, Manual] = {**rules.RULES, **{each.name: each for each in MANUALS}}
