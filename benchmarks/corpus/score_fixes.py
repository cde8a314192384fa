"""`fixes`: how many maintainers' fixes a build points at, in the commit before each."""

from collections import Counter

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.runs import FAULTS, points_at
from benchmarks.corpus.tables import Row, line_numbers


def before_fix(row: Row) -> Snapshot:
    return Snapshot(row["repo"], row["parent_commit"])


def score_fixes(bench: Bench, build: Build) -> None:
    def score(row: Row) -> tuple[bool, int]:
        """Also counts the file's other faults, which show a score that is bought with noise."""
        snapshot, path, lines = before_fix(row), row["path"], line_numbers(row["lines"])
        version = f"{snapshot.repo} {snapshot.commit}"
        found = bench.check_file(build, version, path, lambda: bench.clones.read(snapshot)[0]) or []
        at_fix = [f for f in found if f["category"] != "idiom" and points_at(f, path, lines)]
        return bool(at_fix), sum(f["category"] in FAULTS and f not in at_fix for f in found)

    rows = bench.tables.required("real-fixes")
    scores = bench.map(score, rows)
    hits: Counter[str] = Counter()
    for row, (is_found, others) in zip(rows, scores, strict=True):
        hits[row["family"]] += is_found
        place = "{repo} {parent_commit:.8} {path}:{lines} {family}".format(**row)
        print(f"{'found' if is_found else 'missed'}: {place}, {others} other findings")
    for family, count in Counter(row["family"] for row in rows).most_common():
        print(f"{family}: {hits[family]} of {count}")
    noise = sum(others for _, others in scores)
    print(f"{hits.total()} of {len(rows)} real fixes found, with {noise} other findings")
