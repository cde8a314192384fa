"""Do one job on many files, in forked processes where that pays."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # multiprocessing is slow to import, and most runs are small
    from concurrent.futures import Executor

R = TypeVar("R")

# Below this, starting a worker and parsing shared imports again cost more than they save.
_BYTES_PER_WORKER = 400_000
# Neighbouring files import the same modules, so they go to the same worker.
_BYTES_PER_BATCH = 200_000
_FILES_PER_BATCH = 12
_MAX_WORKERS = 8  # each keeps its own trees
_inherited_job: list[Callable[[str], Any]] = []  # a closure reaches a worker only by the fork


def map_files(
    job: Callable[[str], R], sizes: Mapping[str, int], workers: int
) -> Iterator[tuple[str, R | str]]:
    """Each path with its result, in order. A file that kills its worker gets a message instead."""
    count = min(workers, _MAX_WORKERS, sum(sizes.values()) // _BYTES_PER_WORKER)
    if count < 2 or not hasattr(os, "fork"):
        yield from ((path, job(path)) for path in sizes)
        return
    _inherited_job.append(job)
    gc.freeze()  # keeps the collector from copying the pages that the workers share
    try:
        yield from _map_batches(_batches(sizes), count)
    finally:
        gc.unfreeze()
        _inherited_job.pop()


def _batches(sizes: Mapping[str, int]) -> list[list[str]]:
    batches: list[list[str]] = []
    filled = _BYTES_PER_BATCH
    for path, size in sizes.items():
        if filled >= _BYTES_PER_BATCH or len(batches[-1]) == _FILES_PER_BATCH:
            batches.append([])
            filled = 0
        batches[-1].append(path)
        filled += size
    return batches


def _map_batches(batches: list[list[str]], count: int) -> Iterator[tuple[str, Any]]:
    while batches:
        done = 0
        with _until_a_worker_dies(count) as pool:
            for results in pool.map(_run_batch, batches):
                done += 1
                yield from results
        for path in batches[done] if done < len(batches) else ():
            yield _alone(path)
        batches = batches[done + 1 :]


def _alone(path: str) -> tuple[str, Any]:
    import multiprocessing

    workers = []
    with _until_a_worker_dies(1) as pool:
        pid = pool.submit(os.getpid).result()
        workers = [each for each in multiprocessing.active_children() if each.pid == pid]
        return pool.submit(_run_batch, [path]).result()[0]
    if any(each.exitcode == -signal.SIGKILL for each in workers):
        return path, "the system killed its analysis, most likely for running out of memory"
    return path, "internal error: the analysis of it crashed"


@contextmanager
def _until_a_worker_dies(count: int) -> Iterator["Executor"]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker)
    try:
        with suppress(BrokenProcessPool):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    import threading

    # These end a worker at once, without a traceback and without the parent's handlers.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers, and they would wait for work for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_batch(paths: list[str]) -> list[tuple[str, Any]]:
    return [(path, _inherited_job[-1](path)) for path in paths]
