"""Findings as users see them: paths from the working directory, columns in characters from 1."""

from dataclasses import dataclass

from codemods import Finding, Project, Site
from devfix.workspace import Workspace


@dataclass(frozen=True, order=True)
class Location:
    """In a notebook, `line` and `end_line` count lines of the JSON, and columns those of code."""

    path: str
    cell: int | None
    shown_line: int  # in the cell, or else in the file
    column: int
    line: int
    end_line: int
    end_column: int
    text: str  # of the first line
    is_one_line: bool

    @property
    def place(self) -> str:
        cell = f"cell {self.cell}:" if self.cell else ""
        return f"{self.path}:{cell}{self.shown_line}"

    def __str__(self) -> str:
        return f"{self.place}:{self.column}"


@dataclass(frozen=True)
class Record:
    finding: Finding
    location: Location
    related: tuple[tuple[Location, str], ...]


@dataclass(frozen=True, order=True)
class Skipped:
    """Code that was neither checked nor edited. That is no error: it may well run."""

    path: str
    line: int
    message: str


def skipped_part(workspace: Workspace, project: Project, site: Site, message: str) -> Skipped:
    is_whole = site == Site.whole_file(site.path)
    line = site.line if is_whole else locate(workspace, project, site).line
    return Skipped(workspace.display(site.path), line, message)


def record(workspace: Workspace, project: Project, finding: Finding) -> Record:
    related = [(locate(workspace, project, note.site), note.message) for note in finding.related]
    return Record(finding, locate(workspace, project, finding.site), tuple(related))


def locate(workspace: Workspace, project: Project, site: Site) -> Location:
    source = project.text(site.path)
    notebook = source.notebook
    cell = notebook.cell_at_line(site.line) if notebook else None
    margin, end_margin = (
        notebook.margin(n) if notebook else "" for n in (site.line, site.end_line)
    )
    return Location(
        path=workspace.display(site.path),
        cell=cell.number if cell else None,
        shown_line=site.line - cell.line + 1 if cell else site.line,
        column=len(margin) + source.character_column(site.line, site.column) + 1,
        line=notebook.stored_line(site.line) if notebook else site.line,
        end_line=notebook.stored_line(site.end_line) if notebook else site.end_line,
        end_column=len(end_margin) + source.character_column(site.end_line, site.end_column) + 1,
        text=margin + source.lines[site.line - 1].rstrip("\r\n"),
        is_one_line=site.line == site.end_line,
    )
