"""Code as it is stored: bytes, syntax trees, exact positions, and the files of a project."""

from codemods.source.errors import SourceError
from codemods.source.file import Source
from codemods.source.project import Project
from codemods.source.text import Site, Text

__all__ = ["Project", "Site", "Source", "SourceError", "Text"]
