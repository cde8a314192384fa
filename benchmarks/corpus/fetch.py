"""`fetch`: gets the pinned commits that the clones lack."""

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.errors import SetupError
from benchmarks.corpus.score_fixes import before_fix
from benchmarks.corpus.tables import SETS


def fetch(bench: Bench, remote: str) -> None:
    rows = bench.tables.required(*(f"{name}-repos" for name in SETS), "real-fixes")
    pinned = {Snapshot(r["repo"], r["commit"]) if "commit" in r else before_fix(r) for r in rows}
    for snapshot in sorted(pinned):
        if not bench.clones.has(snapshot):
            print(f"fetching {snapshot.repo} at {snapshot.commit:.8}", flush=True)
            try:
                bench.clones.fetch(snapshot, remote)
            except SetupError as error:  # a repository may be gone; the others are still of use
                bench.failures.append(str(error))
    present = len(pinned) - len(bench.failures)
    print(f"{present} of {len(pinned)} commits are in {bench.clones.folder}")
