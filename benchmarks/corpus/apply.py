"""`apply` and `libraries`: the apply checks alone, on pinned repositories or installed code."""

import importlib.util
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.errors import RunFailed, SetupError
from benchmarks.corpus.git import Files
from benchmarks.corpus.results import Plan, Result, measure, results_of, show_absent


def apply(bench: Bench, build: Build, snapshots: Sequence[Snapshot], *, unsafe: bool) -> None:
    results = results_of(bench, build, snapshots, Plan(unsafe, apply_checks=True))
    for repo, result in results.items():
        print(f"{repo}: {_summary([result])}")
    show_absent(results)
    passed = sum(not (result.failures or result.failed_checks) for result in results.values())
    print(f"total: {_summary(list(results.values()))}")
    print(f"{passed} of {len(snapshots)} repositories pass the apply checks.")


def libraries(bench: Bench, build: Build, names: Sequence[str]) -> None:
    plan = Plan(unsafe=True, apply_checks=True)
    for name in names:
        files = _library(name)
        try:
            result = measure(build, files, bench.cpu_limit, plan)
        except RunFailed as failure:
            bench.fail(build, name, str(failure))
            continue
        bench.fail(build, name, *result.failures, *result.failed_checks)
        if name == "stdlib":  # it has no use for a device
            bench.fail(build, name, *(f"{hunk.path} was changed" for hunk in result.hunks))
        print(f"{name}, {len(files):,} files: {_summary([result])}")


def _library(name: str) -> Files:
    if name == "stdlib":
        folder = Path(sysconfig.get_path("stdlib"))
    elif (spec := importlib.util.find_spec(name)) and spec.submodule_search_locations:
        folder = Path(spec.submodule_search_locations[0])
    else:
        raise SetupError(f"no package {name} is installed")
    paths = (path.relative_to(folder) for path in folder.rglob("*.py"))
    own = (path for path in paths if "site-packages" not in path.parts)
    return {f"{name}/{path.as_posix()}": (folder / path).read_bytes() for path in own}


def _summary(results: Sequence[Result]) -> str:
    hunks = sum(len(result.hunks) for result in results)
    files = sum(len({hunk.path for hunk in result.hunks}) for result in results)
    unread = sum(len(result.unread) for result in results)
    return f"{hunks} hunks in {files} files; {unread} errors or skipped places"
