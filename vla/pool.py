"""Spread seeded work over this machine's cores, or over a Dask cluster."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import TypeVar

import cv2

from vla_safety.errors import InputError

Workers = int | str  # how many processes here, or a Dask scheduler's address
_PATIENCE = 10  # seconds

Shared = TypeVar("Shared")
Seed = TypeVar("Seed")
Done = TypeVar("Done")


def all_cores() -> int:
    """Those that this process may use: OpenCV's count heeds its affinity, and a container's quota."""
    return cv2.getNumberOfCPUs()


def ordered_map(
    work: Callable[[Shared, Seed], Done], job: Shared, seeds: Sequence[Seed], workers: Workers
) -> Iterator[Done]:
    """`work(job, seed)` for each seed, in order, with only a few results in memory at once."""
    if isinstance(workers, int) and min(workers, len(seeds)) <= 1:
        yield from (work(job, seed) for seed in seeds)
        return
    pending: deque[Future[Done]] = deque()
    with _local(min(workers, len(seeds))) if isinstance(workers, int) else _cluster(workers) as (pool, size):
        for seed in seeds:
            pending.append(pool.submit(work, job, seed))
            if len(pending) >= 8 * size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def _local(processes: int) -> Iterator[tuple[Executor, int]]:
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield pool, processes
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Dask runs a task again when its worker dies, and a seed gives the same result anywhere."""
    from distributed import Client

    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error}); check --scheduler") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except (TimeoutError, asyncio.TimeoutError):
            raise InputError(
                f"the scheduler has no workers; start some with `dask worker {address}`"
            ) from None
        yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)


def _start_worker() -> None:
    """Leave Ctrl+C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
