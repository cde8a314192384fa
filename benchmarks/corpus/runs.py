"""One run of a build's command, and its JSON report."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.corpus import launcher
from benchmarks.corpus.builds import Build
from benchmarks.corpus.errors import RunFailed

Finding = dict[str, Any]  # as in devfix's JSON
FAULTS = ("crash", "latent")
_SLACK_LINES = 2


@dataclass(frozen=True)
class Run:
    findings: list[Finding]
    errors: list[dict[str, Any]]
    skipped: list[dict[str, Any]]
    failures: list[str]  # devfix's own faults, where it still gave a report
    seconds: float  # of CPU time


def run(build: Build, folder: Path, cpu_limit: int, command: str, *arguments: str) -> Run:
    """With one job, the limit on the process is a limit on the whole run."""
    line = [sys.executable, "-I", launcher.__file__, str(build.folder), str(cpu_limit)]
    line += [command, "--jobs", "1", "--output-format", "json", *arguments]
    status, stdout, stderr, seconds = _call(line, folder)
    if status == -signal.SIGXCPU:
        raise RunFailed(f"{command}: passed the limit of {cpu_limit} s of CPU time")
    if status == -signal.SIGALRM:
        raise RunFailed(f"{command}: did not end in {cpu_limit * launcher.WALL_TIME_FACTOR} s")
    last_words = stderr.strip().rpartition("\n")[2]
    if status not in (0, 1, 2):
        raise RunFailed(f"{command}: ended with status {status}: {last_words}")
    try:
        report = json.loads(stdout)
        findings, errors, skipped = report["findings"], report["errors"], report.get("skipped", [])
    except (ValueError, KeyError, TypeError):
        raise RunFailed(f"{command}: gave no report: {last_words}") from None
    failures = [
        f"{command}: {each['path']}: {each['message']}"
        for each in (*errors, *skipped)
        if "internal error" in each["message"]
    ]
    if "Traceback (most recent call last)" in stderr:
        failures.append(f"{command}: printed a traceback: {last_words}")
    elif "internal error" in stderr and not failures:
        failures.append(f"{command}: printed an internal error: {last_words}")
    return Run(findings, errors, skipped, failures, seconds)


def _call(line: list[str], folder: Path) -> tuple[int, bytes, str, float]:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            line, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)  # `wait` does not give the CPU time
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        seconds = usage.ru_utime + usage.ru_stime
        return process.returncode, out.read(), err.read().decode(errors="replace"), seconds


def points_at(finding: Finding, path: str, lines: Collection[int]) -> bool:
    """Whether the finding, or a place that it cites, is at one of these lines."""
    return any(
        place["path"] == path and abs(place["line"] - line) <= _SLACK_LINES
        for place in (finding, *finding["related"])
        for line in lines
    )


def describe(finding: Finding) -> str:
    return "{path}:{line}:{column} {category}[{rule}] {message}".format(**finding)
