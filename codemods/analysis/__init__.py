"""The analysis as a whole: the program's queries, with the models, over many files."""

from codemods.analysis.survey import Survey
from codemods.flow.facts import Facts

__all__ = ["Facts", "Survey"]
