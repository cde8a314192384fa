"""Runs builds of devfix over pinned public code, which is only ever read: docs/benchmarks.md."""
