"""`released`: how many bugs of released wheels a build finds. The wheels are never installed."""

import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.errors import SetupError
from benchmarks.corpus.git import Files
from benchmarks.corpus.runs import Finding, points_at
from benchmarks.corpus.tables import Row, line_numbers

_FOUND, _STILL_THERE, _MISSED = "found", "found, and not gone after the fix", "missed"


def score_released(bench: Bench, build: Build) -> None:
    rows = bench.tables.required("released-bugs")
    verdicts = bench.map(lambda row: _verdict(bench, build, row), rows)
    for row, verdict in zip(rows, verdicts, strict=True):
        print(f"{verdict}:", "{package} {last_buggy_version} {path}:{lines}".format(**row))
    hits, gone = len(rows) - verdicts.count(_MISSED), verdicts.count(_FOUND)
    print(f"{hits} of {len(rows)} released bugs found; {gone} are gone in the fixed release")


def _verdict(bench: Bench, build: Build, row: Row) -> str:
    path, lines, store = row["path"], line_numbers(row["lines"]), bench.cache.folder / "wheels"
    buggy = "{package}=={last_buggy_version}".format(**row)
    before = bench.check_file(build, buggy, path, lambda: _wheel(store, buggy)) or []
    at_bug = _kinds(f for f in before if f["category"] != "idiom" and points_at(f, path, lines))
    if not at_bug:
        return _MISSED
    fixed = "{package}=={first_fixed_version}".format(**row)
    files = _wheel(store, fixed)
    after = bench.check_file(build, fixed, path, lambda: files) if path in files else []
    return _STILL_THERE if after is None or at_bug - (_kinds(before) - _kinds(after)) else _FOUND


def _kinds(findings: Iterable[Finding]) -> Counter[tuple[str, str]]:
    """What stays the same about findings when their lines shift."""
    return Counter((finding["rule"], finding["message"]) for finding in findings)


def _wheel(store: Path, requirement: str) -> Files:
    file = store / f"{requirement}.whl"
    if not file.exists():
        store.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch]
            pip += ["--only-binary=:all:", "--ignore-requires-python", requirement]
            done = subprocess.run(pip, capture_output=True, text=True)
            if done.returncode:
                raise SetupError(f"pip cannot download {requirement}: {done.stderr.strip()}")
            next(Path(scratch).iterdir()).replace(file)
    with zipfile.ZipFile(file) as wheel:
        paths = (name for name in wheel.namelist() if name.endswith((".py", ".yaml", ".yml")))
        return {path: wheel.read(path) for path in paths}
