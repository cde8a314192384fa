"""Runs the analysis and the rules, decides which findings are shown, and applies their fixes."""

from codemods.engine.rounds import Proposal, Result, check, repair

__all__ = ["Proposal", "Result", "check", "repair"]
