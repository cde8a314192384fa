"""Names for findings that outlast shifted lines, and other fixes."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from codemods.edits import Rewrite
from codemods.findings import Finding
from codemods.source import Project


class Fingerprints:
    """Hashes the rule, the file, the enclosing definitions and the subject; never a line number.

    Findings that agree in all of these are numbered from the top. Each keeps its number while the
    others are being fixed, because it is recognised by where it stood in the original file.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, int], str] = {}
        self._counts: Counter[str] = Counter()

    def stamp(
        self, project: Project, findings: Iterable[Finding], rewrites: Mapping[str, Rewrite]
    ) -> list[Finding]:
        """`rewrites` say how each file's code has changed since the first call."""
        stamped = []
        for finding in findings:
            site = finding.site
            source = project.text(site.path)
            offset = source.byte_offset(source.offset(site.line, site.column))
            if site.path in rewrites:
                offset = rewrites[site.path].original_offset(offset)
            scope = source.scope_names(site)
            description = "\0".join([finding.rule, site.path, *scope, finding.subject])
            key = (description, site.path, offset)
            if key not in self._known:
                self._known[key] = self._unused(description)
            stamped.append(replace(finding, fingerprint=self._known[key]))
        return stamped

    def _unused(self, description: str) -> str:
        text = f"{description}\0{self._counts[description]}".encode(errors="surrogateescape")
        self._counts[description] += 1
        return hashlib.sha256(text).hexdigest()[:16]
