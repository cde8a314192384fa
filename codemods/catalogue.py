"""The released import path of `codemods.engine.catalogue`."""

from codemods.engine.catalogue import RULES, Manual

__all__ = ["RULES", "Manual"]
