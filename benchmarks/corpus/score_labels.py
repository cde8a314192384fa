"""`labels`: a build's findings and hunks, held to their labels."""

from collections import Counter
from collections.abc import Sequence

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.labels import Labels, place_of
from benchmarks.corpus.results import Plan, results_of, show_absent
from benchmarks.corpus.runs import FAULTS, describe, points_at

_TO_READ = ("false", "wrong", "unlabelled")


def score_labels(bench: Bench, build: Build, snapshots: Sequence[Snapshot]) -> None:
    labels = Labels(bench.tables)
    results = results_of(bench, build, snapshots, Plan())
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in (*FAULTS, "hunk")}
    for repo, result in results.items():
        faults = [finding for finding in result.findings if finding["category"] in FAULTS]
        items = [(f["category"], labels.of_finding(repo, f), describe(f)) for f in faults]
        items += [
            ("hunk", labels.of_hunk(repo, h), f"{h.path}:{h.line} hunk") for h in result.hunks
        ]
        for kind, row, text in items:
            label = row["label"] if row else "unlabelled"
            counts[kind][label] += 1
            if label in _TO_READ:
                print(f"{label}: {repo} {text}")
    reported: dict[str, list[bool]] = {"true": [], "known-bug": []}
    for row in (row for row in labels.rows if row["label"] in reported and row["repo"] in results):
        path, line = place_of(row)
        # Some known bugs are matters of portability.
        categories = FAULTS if row["label"] == "true" else (*FAULTS, "portability")
        findings = (f for f in results[row["repo"]].findings if f["category"] in categories)
        is_reported = any(points_at(finding, path, [line]) for finding in findings)
        reported[row["label"]].append(is_reported)
        if not is_reported:
            print(f"missed: {row['repo']} {row['place']} [{row['label']}]")
    show_absent(results)
    for kind, count in counts.items():
        split = ", ".join(f"{number} {label}" for label, number in sorted(count.items()))
        print(f"{kind}: {count.total()}" + (f" ({split})" if split else ""))
    for label, verdicts in reported.items():
        print(f"labelled {label}: {sum(verdicts)} of {len(verdicts)} reported")
