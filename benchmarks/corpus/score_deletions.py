"""`deletions`: takes one device move at a time out of working code, and sees if a build notices."""

import ast
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build
from benchmarks.corpus.clones import Snapshot
from benchmarks.corpus.git import Files
from benchmarks.corpus.runs import FAULTS, Finding

_PER_REPOSITORY = 10


class Move(NamedTuple):
    path: str
    line: int
    start: int  # the bytes of its `.to(...)` in the line
    end: int

    def deleted_from(self, files: Files) -> Files:
        lines = files[self.path].split(b"\n")
        line = lines[self.line - 1]
        lines[self.line - 1] = line[: self.start] + line[self.end :]
        return {**files, self.path: b"\n".join(lines)}


def score_deletions(bench: Bench, build: Build, snapshots: Sequence[Snapshot]) -> None:
    trials = bench.map(lambda snapshot: _trials(bench, build, snapshot), snapshots)
    verdicts: list[bool] = []
    for snapshot, tried in zip(snapshots, trials, strict=True):
        verdicts += tried.values()
        for move in (move for move, is_noticed in tried.items() if not is_noticed):
            print(f"not noticed: {snapshot.repo} {move.path}:{move.line}")
    print(f"{sum(verdicts)} of {len(verdicts)} deleted moves noticed")


def _trials(bench: Bench, build: Build, snapshot: Snapshot) -> dict[Move, bool]:
    files, version = bench.clones.read(snapshot)[0], f"{snapshot.repo} {snapshot.commit}"

    def is_noticed(move: Move) -> bool:
        known = bench.check_file(build, version, move.path, lambda: files)
        mutant = f"{version} without the move at {move.line}:{move.start}"
        found = bench.check_file(build, mutant, move.path, lambda: move.deleted_from(files))
        return known is not None and bool(_faulty_lines(found or []) - _faulty_lines(known))

    moves = list(_moves(files))
    sample = random.Random(0).sample(moves, min(len(moves), _PER_REPOSITORY))
    return {move: is_noticed(move) for move in sample}


def _faulty_lines(findings: Sequence[Finding]) -> Counter[int]:
    return Counter(finding["line"] for finding in findings if finding["category"] in FAULTS)


def _moves(files: Files) -> Iterator[Move]:
    """Those that stand on one line, outside tests."""
    for path in sorted(map(PurePosixPath, files)):
        if path.suffix != ".py" or {"tests", "test_utils"} & set(path.parts):
            continue
        try:
            tree = ast.parse(files[str(path)])
        except (SyntaxError, ValueError):
            continue
        lines = files[str(path)].split(b"\n")
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                receiver, line = node.func.value, node.end_lineno or 0
                if _is_move(node.func.attr, node.args) and receiver.end_lineno == line:
                    start = lines[line - 1].find(b".", receiver.end_col_offset)
                    yield Move(str(path), line, start, node.end_col_offset or 0)


def _is_move(method: str, arguments: Sequence[ast.expr]) -> bool:
    if method == "to":
        return len(arguments) == 1 and "device" in ast.unparse(arguments[0]).lower()
    return method == "cuda"
