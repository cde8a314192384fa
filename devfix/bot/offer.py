"""The fixes that a commit needs, ready to be published. Uncommitted work is never part of them."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codemods import Proposal, Rewrite
from devfix import job
from devfix.bot.description import Description, describe
from devfix.bot.errors import BotError
from devfix.bot.marker import MAX_FIXES, Marker, digest
from devfix.bot.secret import Secret
from devfix.git import Entry, Git, is_source
from devfix.report.records import Skipped
from devfix.verify import RunOptions, Vetting
from devfix.workspace import Workspace

_SETTINGS = ("pyproject.toml", ".yaml", ".yml", ".gin")


@dataclass(frozen=True)
class Offer:
    rewrites: Mapping[str, Rewrite]  # by path from the top of the repository
    errors: Mapping[str, str]  # likewise
    skipped: Sequence[Skipped]  # likewise
    fixes: Sequence[str]  # their keys
    declined: Mapping[int, int]  # the number of fixes left out, by pull request
    remaining: int
    vetting: Vetting | None
    description: Description
    token: Secret

    @property
    def is_harmful(self) -> bool:
        return self.vetting is not None and any(p.is_harm for p in self.vetting.verdict.problems)

    @property
    def marker(self) -> Marker:
        whole = self.description.body(1 << 30)
        return Marker(digest(self.description.title, whole, *self.fixes), self.fixes)

    def body(self, earlier: str, limit: int) -> str:
        return self.token.redacted(self.marker.around(self.description.body, earlier, limit))


@dataclass(frozen=True)
class _Committed(job.Request):
    tracked: frozenset[Path] = frozenset()

    def workspaces(self) -> list[Workspace]:
        found = super().workspaces()
        for each in found:
            each.targets &= {name for name in each.targets if each.root / name in self.tracked}
        return found


@dataclass(frozen=True)
class Repairer:
    checkout: Git
    request: job.Request
    run: RunOptions | None
    token: Secret

    def offer(self, source: Git, commit: str, declined: Mapping[str, int]) -> Offer:
        """`declined` gives, by a fix's key, the pull request that was closed with it."""
        files = {path: entry for path, entry in source.tree(commit).items() if entry.is_file}
        named = [self._named(path, files) for path in self.request.paths]
        wanted = {
            path: entry
            for path, entry in files.items()
            if is_source(path) or path.endswith(_SETTINGS) or path in named
        }
        if self.run is None:
            with self._exported(source.contents(wanted), named) as top:
                return self._repair(top, named, files, declined)
        self._require_unchanged({p: e for p, e in wanted.items() if is_source(p) or p in named})
        return self._repair(self.checkout.top, named, files, declined)

    def _named(self, given: Path, files: Mapping[str, Entry]) -> str:
        path = Path(os.path.realpath(given))
        if not path.is_relative_to(self.checkout.top):
            raise BotError(f"{given}: outside the repository")
        name = path.relative_to(self.checkout.top).as_posix()
        if name != "." and name not in files and not any(p.startswith(f"{name}/") for p in files):
            raise BotError(f"{given}: no such file or folder in the commit")
        return name

    def _require_unchanged(self, code: Mapping[str, Entry]) -> None:
        """The command needs the work tree, for its data and for what was installed from it."""
        changed = self.checkout.changed_on_disk(code)
        if self.checkout.answer("config", "--bool", "core.sparseCheckout") == "true":
            changed = {path for path in changed if (self.checkout.top / path).exists()}
        if changed:
            raise BotError(
                f"{min(changed)} has uncommitted changes, so --run would verify other code than "
                "the pull request holds; commit or stash them"
            )

    @contextlib.contextmanager
    def _exported(self, contents: Mapping[str, bytes], named: Sequence[str]) -> Iterator[Path]:
        """A copy of the commit, in which the working directory then lies."""
        here = str(Path.cwd().relative_to(self.checkout.top))
        with tempfile.TemporaryDirectory(prefix="devfix-") as folder:
            top = Path(folder).resolve() / self.checkout.top.name
            for name in (".git", here, *(name for name in named if name not in contents)):
                (top / name).mkdir(parents=True, exist_ok=True)
            for path, data in contents.items():
                if ".." not in Path(path).parts and not os.path.isabs(path):
                    (top / path).parent.mkdir(parents=True, exist_ok=True)
                    (top / path).write_bytes(data)
            with contextlib.chdir(top / here):
                yield top

    def _repair(
        self,
        top: Path,
        named: Sequence[str],
        files: Mapping[str, Entry],
        declined: Mapping[str, int],
    ) -> Offer:
        left_out: dict[str, int] = {}
        taken: set[str] = set()

        def keys(workspace: Workspace, proposal: Proposal) -> set[str]:
            project = Path(os.path.relpath(workspace.root, top)).as_posix()
            return {digest(project, name) for name in proposal.fingerprints}

        def is_wanted(workspace: Workspace, proposal: Proposal) -> bool:
            own = keys(workspace, proposal)
            if refused := own & declined.keys():
                left_out[min(own)] = declined[min(refused)]
                return False
            if len(taken) >= MAX_FIXES and not own <= taken:
                return False
            taken.update(own)
            return True

        def from_top(path: Path | str) -> str:
            return Path(os.path.relpath(path, top)).as_posix()

        own_top = os.path.join(self.checkout.top, "")
        exclude = [
            str(top / each.removeprefix(own_top)) if each.startswith(own_top) else each
            for each in self.request.exclude
        ]
        request = replace(self.request, paths=[top / name for name in named], exclude=exclude)
        request = _Committed(**vars(request), tracked=frozenset(top / path for path in files))
        run = self.run and replace(self.run, environment=self.token.withheld_from(os.environ))
        outcome = job.plan_repair(request, run, is_wanted)
        if outcome.is_interrupted:  # a cancelled job must not replace its pull request
            raise KeyboardInterrupt
        results, counts = outcome.results, Counter(left_out.values())
        return Offer(
            rewrites={from_top(w.root / e.path): e for w, r in results for e in r.rewrites},
            errors={from_top(path): why for path, why in outcome.errors.items()},
            skipped=[replace(each, path=from_top(each.path)) for each in outcome.skipped],
            fixes=sorted({k for w, r in results for fix in r.applied for k in keys(w, fix)}),
            declined=counts,
            remaining=len(outcome.remaining),
            vetting=outcome.vetting,
            description=describe(outcome, top, counts),
            token=self.token,
        )
