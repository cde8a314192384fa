"""`check --changed-since`: the findings that an earlier commit did not have."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codemods import Finding, Result
from devfix import job
from devfix.git import GitError, is_source, open_repository
from devfix.workspace import Workspace

__all__ = ["check_since"]


@dataclass(frozen=True, eq=False)
class _Sighting:
    finding: Finding
    likenesses: Sequence[Hashable]  # ways to recognise it in another version, the surest first


@dataclass(frozen=True)
class _Earlier(job.Request):
    versions: Sequence[Workspace] = ()

    def workspaces(self) -> list[Workspace]:
        return list(self.versions)


def check_since(request: job.Request, ref: str) -> tuple[job.Outcome, int]:
    """The new findings, and the number of old ones. Today's settings hold for both versions."""
    now = job.check(request)
    earlier = [_as_of(ref, workspace) for workspace, _ in now.results]
    needed = [then for then, (_, r) in zip(earlier, now.results, strict=True) if r.findings]
    before = job.check(_Earlier(**vars(request), versions=needed))
    new = _unmatched(_sightings(now), _sightings(before))
    kept = {id(each.finding) for each in new}
    results = [
        (workspace, replace(result, findings=[f for f in result.findings if id(f) in kept]))
        for workspace, result in now.results
    ]
    return replace(now, results=results), len(now.remaining) - len(new)


def _as_of(ref: str, workspace: Workspace) -> Workspace:
    """The workspace with the commit's files laid over those on disk."""
    folder = (workspace.root / min(workspace.targets, default="-")).parent
    git = open_repository(next(each for each in (folder, *folder.parents) if each.is_dir()))
    commit = git.commit(ref)
    if commit is None:
        is_shallow = git.text("rev-parse", "--is-shallow-repository") == "true"
        hint = "; this clone is shallow, so fetch it or raise `fetch-depth`" if is_shallow else ""
        raise GitError(f"--changed-since {ref}: no such commit{hint}")

    def name(path: str) -> str:
        return Path(os.path.relpath(git.top / path, workspace.root)).as_posix()

    tree = git.tree(commit)
    submodules = tuple(f"{name(path)}/" for path, entry in tree.items() if entry.is_submodule)
    files = {
        path: entry
        for path, entry in tree.items()
        if entry.is_file and not name(path).startswith("../")
        if name(path) in workspace.files or (is_source(path) and not (git.top / path).exists())
    }
    changed = git.changed_on_disk(files) | {p for p in files if name(p) in workspace.unsaved}
    contents = git.contents({path: files[path] for path in changed})
    names = {*map(name, files), *(each for each in workspace.files if each.startswith(submodules))}
    return replace(
        workspace,
        files=names,
        # A file that is gone may only have been renamed.
        targets=(workspace.targets & names) | (names - workspace.files),
        errors={},
        unsaved={name(path): data for path, data in contents.items()},
    )


def _sightings(outcome: job.Outcome) -> list[_Sighting]:
    return [_sighting(w, result, each) for w, result in outcome.results for each in result.findings]


def _sighting(workspace: Workspace, result: Result, finding: Finding) -> _Sighting:
    """Fingerprints number like findings from the top, so they cannot say which one is new."""
    site = finding.site
    source = result.project.text(site.path)
    scope = tuple(source.scope_names(site))

    def lines(reach: int) -> tuple[str, ...]:
        around = source.lines[max(site.line - 1 - reach, 0) : site.line + reach]
        return tuple(line.strip() for line in around)

    what, file = (finding.rule, finding.subject), workspace.root / site.path
    in_place = [(what, file, scope, lines(reach)) for reach in (3, 1, 0)]
    edited, moved = (what, file, scope), [(what, scope, lines(0)), (what, lines(0))]
    return _Sighting(finding, [*in_place, edited, *moved])


def _unmatched(new: list[_Sighting], old: list[_Sighting]) -> list[_Sighting]:
    """Each old finding excuses one new finding at most."""
    for level in range(len(new[0].likenesses) if new else 0):
        waiting: defaultdict[Hashable, list[_Sighting]] = defaultdict(list)
        for each in old:
            waiting[each.likenesses[level]].append(each)
        left = []
        for each in new:
            if alike := waiting[each.likenesses[level]]:
                alike.pop()
            else:
                left.append(each)
        new, old = left, [each for alike in waiting.values() for each in alike]
    return new
