"""`compare`: two builds over the pinned repositories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.differences import Difference, differences
from benchmarks.corpus.labels import Labels
from benchmarks.corpus.results import Plan, Result, result_of, show_absent


def compare(
    bench: Bench, old: Build, new: Build, snapshots: Sequence[Snapshot], plan: Plan
) -> bool:
    """Whether anything differs. The apply checks are for the new build."""

    def both(snapshot: Snapshot) -> tuple[Result | None, Result | None]:
        after = result_of(bench, new, snapshot, plan)
        return result_of(bench, old, snapshot, replace(plan, apply_checks=False)), after

    labels = Labels(bench.tables)
    measured = zip(snapshots, bench.map(both, snapshots), strict=True)
    pairs = {snapshot.repo: (a, b) for snapshot, (a, b) in measured if a and b}
    found = [each for repo, pair in pairs.items() for each in differences(repo, *pair, labels)]
    found.sort(key=lambda each: (each.rule, each.kind, each.change))
    _show_differences(found)
    _show_times(pairs)
    show_absent({repo: pair[1] for repo, pair in pairs.items()})
    for side, build in enumerate((old, new)):
        findings = sum(len(pair[side].findings) for pair in pairs.values())
        hunks = sum(len(pair[side].hunks) for pair in pairs.values())
        print(f"{build.name} (code {build.digest:.8}): {findings} findings, {hunks} hunks")
    _show_counts(found)
    print(f"{len(found)} differences in {len(pairs)} of {len(snapshots)} repositories compared.")
    if not bench.failures:
        print("The apply checks passed." if plan.apply_checks else "The apply checks were not run.")
    return bool(found)


def _show_differences(found: Sequence[Difference]) -> None:
    for rule, group in groupby(found, key=lambda each: each.rule):
        print(rule)
        for each in group:
            label = f" [{each.label['label']}]" if each.label else ""
            print(f"  {each.kind} {each.change}{label}: {each.repo} {each.title}")
            for line in each.details:
                print(f"      {line}")
            if each.label:
                print(f"      label: {each.label['reason']}")
        print()


def _show_counts(found: Sequence[Difference]) -> None:
    for (rule, kind, change), group in groupby(found, key=lambda d: (d.rule, d.kind, d.change)):
        labels = Counter(each.label["label"] if each.label else "unlabelled" for each in group)
        split = ", ".join(f"{count} {label}" for label, count in sorted(labels.items()))
        print(f"  {rule}: {labels.total()} {kind}{'s' * (labels.total() > 1)} {change} ({split})")


def _show_times(pairs: Mapping[str, tuple[Result, Result]]) -> None:
    rows = {
        repo: [old.check_seconds, new.check_seconds, old.apply_seconds, new.apply_seconds]
        for repo, (old, new) in pairs.items()
    }
    rows["total"] = [sum(row[column] for row in rows.values()) for column in range(4)]
    print("check old  check new  apply old  apply new  (CPU seconds)")
    for name, row in rows.items():
        print(*(f"{seconds:9.1f}" for seconds in row), name, sep="  ")
    print()
