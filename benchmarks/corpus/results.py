"""What one build reports and edits in one project."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build, digest
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.damage import changed_paths, damage
from benchmarks.corpus.errors import RunFailed
from benchmarks.corpus.folders import read_folder, scratch_project
from benchmarks.corpus.git import Files
from benchmarks.corpus.hunks import Hunk, hunks
from benchmarks.corpus.runs import Finding, run


@dataclass(frozen=True)
class Plan:
    unsafe: bool = False
    apply_checks: bool = False


@dataclass
class Result:
    findings: list[Finding]
    hunks: list[Hunk]
    unread: list[str]  # errors and skipped code
    failures: list[str]  # tracebacks and internal errors
    failed_checks: list[str]  # of the apply checks
    check_seconds: float
    apply_seconds: float
    absent: list[str] = field(default_factory=list)  # files that the clone lacks


def measure(build: Build, files: Files, cpu_limit: int, plan: Plan) -> Result:
    apply = ["apply", "--unsafe-fixes" if plan.unsafe else "--no-unsafe-fixes"]
    with scratch_project(files) as folder:
        before = read_folder(folder)
        checked = run(build, folder, cpu_limit, "check")
        applied = run(build, folder, cpu_limit, *apply)
        after = _project_files(folder, before)
        failed_checks = []
        if plan.apply_checks and after != before:
            failed_checks += [f"apply: {why}" for why in damage(before, after)]
            again = run(build, folder, cpu_limit, *apply)
            failed_checks += [f"second {failure}" for failure in again.failures]
            changed = changed_paths(after, _project_files(folder, before))
            failed_checks += [f"second apply: {path} changed again" for path in changed]
    fixable = [
        finding
        for finding in checked.findings
        if finding["fix"] and (plan.unsafe or finding["fix"]["safety"] == "safe")
    ]
    # `apply` has errors of its own, such as a repair that it withheld.
    errors = ("{path}: error: {message}".format(**e) for e in (*checked.errors, *applied.errors))
    skipped = ("{path}:{line}: skipped: {message}".format(**each) for each in checked.skipped)
    return Result(
        findings=checked.findings,
        hunks=list(hunks(before, after, fixable)),
        unread=[*dict.fromkeys(errors), *skipped],
        failures=checked.failures + applied.failures,
        failed_checks=failed_checks,
        check_seconds=checked.seconds,
        apply_seconds=applied.seconds,
    )


def _project_files(folder: Path, original: Files) -> Files:
    """Without new files in hidden folders, which are where tools keep their own state."""
    files = read_folder(folder).items()
    return {p: data for p, data in files if p in original or not re.search(r"(^|/)\.[^/]*/", p)}


def result_of(bench: Bench, build: Build, snapshot: Snapshot, plan: Plan) -> Result | None:
    """From the cache if it is there. None if a run gave no report, which is never remembered."""
    files, absent = bench.clones.read(snapshot)
    key = [build.digest, digest(files), plan.unsafe]
    if stored := bench.cache.get([*key, True]) or bench.cache.get([*key, plan.apply_checks]):
        result = Result(**{**stored, "hunks": [Hunk(**each) for each in stored["hunks"]]})
    else:
        try:
            result = measure(build, files, bench.cpu_limit, plan)
        except RunFailed as failure:
            bench.fail(build, snapshot.repo, str(failure))
            return None
        bench.cache.put([*key, plan.apply_checks], asdict(result))
    result.absent = absent
    bench.fail(build, snapshot.repo, *result.failures)
    if plan.apply_checks:
        bench.fail(build, snapshot.repo, *result.failed_checks)
    return result


def results_of(
    bench: Bench, build: Build, snapshots: Sequence[Snapshot], plan: Plan
) -> dict[str, Result]:
    """By repository, without those where a run gave no report."""
    results = bench.map(lambda snapshot: result_of(bench, build, snapshot, plan), snapshots)
    return {each.repo: result for each, result in zip(snapshots, results, strict=True) if result}


def show_absent(results: Mapping[str, Result]) -> None:
    for repo, result in results.items():
        if result.absent:
            print(f"not in the clone, so not checked: {repo} {', '.join(result.absent)}")
