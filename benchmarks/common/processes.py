"""Controls which processes run, and on which cores, so that timings do not disturb each other."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.synchronize import Lock
from typing import NamedTuple

import psutil
from threadpoolctl import threadpool_limits

from headrace.system.machine import cores
from headrace.system.processes import cpu_only

_MOST_WORKERS = 4
_timing_lock: Lock | None = None  # held by the worker of `on_each_core` that is being timed


class Memory(NamedTuple):
    """The memory of a process and its descendants."""

    gb: float  # with shared pages counted once
    summed_rss_gb: float


def one_jax_thread() -> None:
    """Keeps JAX to one CPU thread. It may have been imported, but must not have computed yet."""
    import jax

    os.environ.update(cpu_only(threads=1))
    jax.config.update("jax_platforms", "cpu")


def on_each_core[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    tasks_per_process: int = 8,
    in_order: bool = True,
) -> Generator[Result, None, None]:
    """Maps `work` over the items in a pool of processes, so that their compiles overlap.

    `work` takes its timings inside `alone`.
    """
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    context = multiprocessing.get_context("spawn")
    workers = min(cores(), _MOST_WORKERS)
    with context.Pool(workers, _set_timing_lock, [context.Lock()], tasks_per_process) as pool:
        apply = pool.imap if in_order else pool.imap_unordered
        yield from apply(work, items)


def _set_timing_lock(lock: Lock) -> None:
    global _timing_lock
    _timing_lock = lock


@contextmanager
def alone() -> Iterator[None]:
    """Suspends the other workers and what they have started, and keeps this one to one core."""
    assert _timing_lock is not None, "only a worker of on_each_core has others to suspend"
    this = psutil.Process()
    with _timing_lock:
        own = {this, *this.children(recursive=True)}
        family = psutil.Process(os.getppid()).children(recursive=True)
        others = [process for process in family if process not in own]
        with suspended(others), one_core():
            yield


@contextmanager
def suspended(processes: Iterable[psutil.Process]) -> Iterator[None]:
    """Stops these processes until the context ends."""
    with ExitStack() as stack:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                stack.callback(_resume, process)
        yield


def _resume(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.resume()


@contextmanager
def one_core(process: psutil.Process | None = None) -> Iterator[None]:
    """Pins a process, by default this one, and those that it starts meanwhile. Linux only."""
    if sys.platform != "linux":
        yield
        return
    process = process or psutil.Process()
    allowed = os.sched_getaffinity(process.pid)
    _pin(process, {max(allowed)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        _pin(process, allowed)


def _pin(process: psutil.Process, cpus: set[int]) -> None:
    for thread in process.threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cpus)


def memory(root: psutil.Process) -> Memory:
    """Measures a process and its descendants, leaving out any that end meanwhile."""
    proportional = 0
    resident = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                info = process.memory_full_info()
                proportional += getattr(info, "pss", info.rss)
                resident += info.rss
    return Memory(proportional / 1e9, resident / 1e9)
