"""What all commands share: the inputs, the limits, and the list of failures."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import TypeVar

from benchmarks.corpus.builds import Build
from benchmarks.corpus.cache import Cache
from benchmarks.corpus.clones import Clones
from benchmarks.corpus.errors import RunFailed
from benchmarks.corpus.folders import scratch_project
from benchmarks.corpus.git import Files
from benchmarks.corpus.runs import Finding, Run, run
from benchmarks.corpus.tables import Tables

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Bench:
    tables: Tables
    clones: Clones
    cache: Cache
    jobs: int
    cpu_limit: int
    failures: list[str] = field(default_factory=list)

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Threads are enough, since the work is done by other processes."""
        results = []
        with ThreadPoolExecutor(self.jobs) as pool:
            for result in pool.map(work, items):
                results.append(result)
                if sys.stderr.isatty():
                    print(f"{len(results)} of {len(items)}", end="\r", file=sys.stderr)
        return results

    def fail(self, build: Build, subject: str, *causes: str) -> None:
        self.failures += [f"{subject}, with {build.name}: {cause}" for cause in causes]

    def check_file(
        self, build: Build, version: str, path: str, files: Callable[[], Files]
    ) -> list[Finding] | None:
        """Checks one file within its project, which `version` identifies. None after a failure."""
        key = ["file", build.digest, version, path]
        if (stored := self.cache.get(key)) is None:
            try:
                with scratch_project(files()) as folder:
                    stored = asdict(run(build, folder, self.cpu_limit, "check", path))
            except RunFailed as failure:
                self.fail(build, f"{version} {path}", str(failure))
                return None
            self.cache.put(key, stored)
        checked = Run(**stored)
        refusals = [f"not checked: {error['message']}" for error in checked.errors]
        self.fail(build, f"{version} {path}", *(checked.failures or refusals))
        return None if checked.errors else checked.findings
