"""What the benchmarks share."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.system.machine import cores
from headrace.system.processes import cpu_only
from headrace.tools.bench.timing import calls_per_second

_floor: Any = None  # the lock of whoever is being timed


def _join(floor: Any) -> None:
    global _floor
    _floor = floor


def run_parts(*parts: Callable[[], None]) -> None:
    """Those that the command line names, or else all."""
    named = {part.__name__: part for part in parts}
    for word in sys.argv[1:] or named:
        named[word]()
        print()


def one_jax_thread() -> None:
    """On the CPU. JAX may have been imported, but must not have computed yet."""
    import jax

    os.environ.update(cpu_only(threads=1))
    jax.config.update("jax_platforms", "cpu")


def on_each_core(
    work: Callable[[Any], Any],
    items: Sequence[Any],
    tasks_per_process: int = 8,
    in_order: bool = True,
) -> Generator[Any, None, None]:
    """Each item's result. Compiles take most of the time, so they run side by side: see `alone`."""
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(cores(), 4), _join, [context.Lock()], tasks_per_process) as pool:
        yield from (pool.imap if in_order else pool.imap_unordered)(work, items)


@contextmanager
def alone() -> Iterator[None]:
    """Suspends the other workers and what they have started, and keeps this one to one core."""
    me = psutil.Process()
    with _floor:
        mine = {me, *me.children(recursive=True)}
        others = [other for other in me.parent().children(recursive=True) if other not in mine]
        with suspended(others), one_core():
            yield


@contextmanager
def suspended(processes: Iterable[psutil.Process]) -> Iterator[None]:
    with ExitStack() as stack:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
                stack.callback(_resume, process)
        yield


@contextmanager
def one_core(process: psutil.Process | None = None) -> Iterator[None]:
    """For this process or the one given, and those that it starts meanwhile."""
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


def _resume(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.resume()


def memory(root: psutil.Process) -> tuple[float, float]:
    """GB in a process and its descendants: with shared pages counted once, and as summed RSS."""
    once = summed = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                info = process.memory_full_info()
                once, summed = once + getattr(info, "pss", info.rss), summed + info.rss
    return once / 1e9, summed / 1e9


def random_actions(count: int, size: int) -> Callable[[], np.ndarray]:
    rng = np.random.default_rng(0)
    return lambda: rng.random((count, size), np.float32) * 2 - 1


def under_way(build: Any, spec: Any, count: int) -> tuple[LaneEnvs, Callable[[], np.ndarray]]:
    """Envs that are 20 random steps into their episodes, and a source of further actions."""
    envs, actions = LaneEnvs(build, spec, count), random_actions(count, spec.action_size)
    envs.reset(np.arange(count), np.random.default_rng(1))
    for _ in range(20):
        envs.step(actions())
    return envs, actions


def spread(values: Sequence[float], form: str) -> str:
    """The median, then the least and the most."""
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{statistics.median(values):{form}}{ends}"


def in_turn(*sides: Callable[[], object], seconds: float = 1.0) -> np.ndarray:
    """Calls a second, [side, turn]."""
    return np.array([[calls_per_second(side, seconds) for side in sides] for _ in range(3)]).T
