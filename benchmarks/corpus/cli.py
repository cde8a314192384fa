"""The command line. Exits with 1 if two builds differ, and with 2 after a failure."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus.apply import apply, libraries
from benchmarks.corpus.bench import Bench
from benchmarks.corpus.builds import Build, freeze
from benchmarks.corpus.cache import Cache
from benchmarks.corpus.clones import Clones, Snapshot
from benchmarks.corpus.compare import compare
from benchmarks.corpus.errors import SetupError
from benchmarks.corpus.fetch import fetch
from benchmarks.corpus.results import Plan
from benchmarks.corpus.score_deletions import score_deletions
from benchmarks.corpus.score_fixes import score_fixes
from benchmarks.corpus.score_labels import score_labels
from benchmarks.corpus.score_released import score_released
from benchmarks.corpus.tables import SETS, Tables

_HERE = Path(__file__).resolve().parent
_BUILD = "a commit, or a folder such as `.`"
_COMMANDS = {
    "fetch": "get the pinned commits that the clones lack",
    "compare": "list what differs between two builds, and run the apply checks on the new one",
    "apply": "run the apply checks alone",
    "libraries": "run the apply checks, with unsafe fixes, on installed packages",
    "labels": "hold findings and hunks to their labels",
    "fixes": "count the maintainers' fixes that are found",
    "released": "count the bugs of released wheels that are found",
    "deletions": "count the deleted device moves that are noticed",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _shared_options() -> argparse.ArgumentParser:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument
    add("--repo", action="append", metavar="GLOB", help="only these, by owner/name or by name")
    add("--jobs", "-j", type=positive, default=os.cpu_count() or 1, help="runs at once")
    add("--cpu-limit", type=positive, default=300, metavar="SECONDS", help="for each run")
    add("--clones", type=Path, default=os.environ.get("SNAPSHOTS"), help="default: $SNAPSHOTS")
    add("--cache", type=Path, default=caches / "devfix-corpus", help="default: %(default)s")
    add("--rerun", action="store_true", help="do not use remembered results")
    add("--tables", type=Path, default=_HERE / "data", help="another folder of tables")
    add("--git", type=Path, default=_HERE.parents[1], help="the repository that has the builds")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.corpus", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = {
        name: commands.add_parser(name, help=text, parents=[_shared_options()]).add_argument
        for name, text in _COMMANDS.items()
    }
    add["fetch"]("--remote", default="https://github.com", help="what comes before /owner/name")
    add["compare"]("old", help=_BUILD)
    add["compare"]("new", help=_BUILD)
    add["compare"]("--no-apply-checks", action="store_true", help="only list the differences")
    for name in _COMMANDS.keys() - {"fetch", "compare"}:
        add[name]("build", help=_BUILD)
    add["libraries"]("names", nargs="+", metavar="package", help="`stdlib`, or a package's name")
    for name in ("compare", "apply"):
        add[name]("--unsafe-fixes", action="store_true", help="make unsafe fixes too")
    for name in ("compare", "apply", "labels"):
        add[name]("--set", choices=SETS, help="only the repositories of this table")
    return parser


def _run(options: argparse.Namespace, bench: Bench) -> bool:
    """Whether two builds differ."""

    def build(name: str) -> Build:
        return freeze(name, options.git, bench.cache.folder / "builds")

    def snapshots() -> list[Snapshot]:
        return bench.tables.snapshots(*([options.set] if options.set else SETS))

    match options.command:
        case "fetch":
            fetch(bench, options.remote)
        case "compare":
            plan = Plan(options.unsafe_fixes, apply_checks=not options.no_apply_checks)
            return compare(bench, build(options.old), build(options.new), snapshots(), plan)
        case "apply":
            apply(bench, build(options.build), snapshots(), unsafe=options.unsafe_fixes)
        case "libraries":
            libraries(bench, build(options.build), options.names)
        case "labels":
            score_labels(bench, build(options.build), snapshots())
        case "fixes":
            score_fixes(bench, build(options.build))
        case "released":
            score_released(bench, build(options.build))
        case "deletions":
            score_deletions(bench, build(options.build), bench.tables.snapshots("working"))
    return False


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    for category in (SyntaxWarning, DeprecationWarning):  # about other people's code
        warnings.simplefilter("ignore", category)
    cache = Cache(options.cache.resolve(), is_read=not options.rerun)
    clones = Clones(options.clones or cache.folder / "clones")
    tables = Tables(options.tables, options.repo or [])
    bench = Bench(tables, clones, cache, options.jobs, options.cpu_limit)
    try:
        differs = _run(options, bench)
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for failure in sorted(set(bench.failures)):
        print(f"FAILED: {failure}")
    return 2 if bench.failures else int(differs)
