"""Reads kernel_tables/, which `make kernels` generates from one release of torch each.

CUDA gains kernels from release to release and keeps them. So what it lacks comes from the nearest
table that is no older than the running torch, and what it has may come from any.
"""

import functools
import re
from collections import defaultdict
from pathlib import Path

import torch

Release = tuple[int, ...]
Rows = dict[str, list[str]]


def release_of(version: str) -> Release:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


TABLES = {release_of(p.stem): p for p in Path(__file__).with_name("kernel_tables").glob("*.txt")}
RUNNING = release_of(torch.__version__)
NEAREST = min((release for release in TABLES if release >= RUNNING), default=max(TABLES))


@functools.cache
def read(release: Release) -> dict[str, Rows]:
    topics: dict[str, Rows] = defaultdict(dict)
    for line in TABLES[release].read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            topic, name, *words = line.split()
            topics[topic][name] = words
    return topics


def lacks(topic: str) -> Rows:
    """Nothing, on a release that is newer than every table."""
    return read(NEAREST)[topic] if RUNNING <= NEAREST else {}


def has(topic: str) -> Rows:
    """The running release's own row, if there is one; otherwise another's."""
    rows: Rows = {}
    for release in (*sorted(TABLES), NEAREST):
        rows |= read(release)[topic]
    return rows


def dtypes(words: list[str]) -> frozenset[torch.dtype]:
    return frozenset(getattr(torch, word) for word in words)
