"""Makes random numbers the same in every run, and timings different in the repeat run."""

import functools
import os
import sys
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from .journal import Journal
from .patching import call_first
from .watch import AfterImport, Watch

CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
FIRST_SEED = 7_301_000  # one that no program picks, or dropping its seed would change nothing
SEEDERS = (("random", "seed"), ("numpy.random", "seed"), ("numpy.random", "default_rng"))
RANKS = ("RANK", "LOCAL_RANK")
SKEW_SECONDS = 1.37


def install(watch: Watch, journal: Journal, after_import: AfterImport) -> None:
    """Each generator is seeded as it is imported, so the program's own seeds win."""
    rank = next(filter(str.isdecimal, (os.environ.get(name, "") for name in RANKS)), None)
    if rank is not None:
        journal.take_rank(int(rank))
    after_import("multiprocessing.spawn", lambda spawn: rank_spawned_child(spawn, journal))
    after_import("random", lambda random: random.seed(seed_of(journal)))
    after_import("numpy.random", lambda random: seed_numpy(random, seed_of(journal)))
    after_import("torch", lambda torch: torch.manual_seed(seed_of(journal)))

    def note_seed(seed: object = None, *args: object, **kwargs: object) -> None:
        if isinstance(seed, (int, float)) and watch.is_program(sys._getframe(2).f_code.co_filename):
            journal.write("seed", seed)

    for module, name in SEEDERS:
        after_import(module, functools.partial(call_first, name=name, listener=note_seed))
    if watch.skew_clock:
        for name in CLOCKS:
            for suffix, unit in (("", 1), ("_ns", 10**9)):
                setattr(time, name + suffix, SkewedClock(getattr(time, name + suffix), unit, watch))


def seed_of(journal: Journal) -> int:
    return FIRST_SEED + journal.number


def rank_spawned_child(spawn: Any, journal: Journal) -> None:
    """Its parent names it, as in `SpawnProcess-2`, before any of the program runs in it."""
    prepare = spawn.prepare

    def rank_and_prepare(data: dict[str, Any]) -> None:
        import random

        ordinal = data.get("name", "").rpartition("-")[2]
        if ordinal.isdecimal():
            journal.take_rank(int(ordinal))
            random.seed(seed_of(journal))
        prepare(data)

    spawn.prepare = rank_and_prepare


def seed_numpy(numpy_random: Any, seed: int) -> None:
    import random

    numpy_random.seed(seed)
    # Where `default_rng()` gets its entropy.
    numpy_random.bit_generator.randbits = random.Random(seed).getrandbits


class SkewedClock:
    """Jumps ahead each time that the user's code reads it.

    A rounded timing can come out the same twice, and would then pass for a computed value.
    This is a class because a function would bind to a class that keeps it as an attribute.
    """

    def __init__(self, clock: Callable[[], float], unit: int, watch: Watch) -> None:
        functools.update_wrapper(self, clock)
        self.clock, self.unit, self.watch = clock, unit, watch
        self.readings = count(1)

    def __call__(self) -> float:
        now = self.clock()
        caller = sys._getframe().f_back
        if caller is None or not self.watch.is_program(caller.f_code.co_filename):
            return now
        return now + type(now)(next(self.readings) * SKEW_SECONDS * self.unit)
