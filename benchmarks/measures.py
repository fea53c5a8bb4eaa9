"""What the benchmarks share."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import psutil

from headrace.envs.lane_envs import LaneEnvs
from headrace.launch.machine import cores
from headrace.tools.bench_env import calls_per_second

_floor: Any = None  # the lock of whoever is being timed


def _join(floor: Any) -> None:
    global _floor
    _floor = floor


def on_each_core(work: Callable[[Any], Any], items: Sequence[Any]) -> Generator[Any, None, None]:
    """Results in order. Compiles take most of the time, so they run side by side: see `alone`."""
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(cores(), 4), _join, [context.Lock()], maxtasksperchild=8) as pool:
        yield from pool.imap(work, items)


@contextmanager
def alone() -> Iterator[None]:
    """Suspends the other workers, and keeps this one to one core."""
    me = psutil.Process()
    with _floor, ExitStack() as stack:
        for other in me.parent().children():
            if other != me:
                with suppress(psutil.NoSuchProcess):
                    other.suspend()
                    stack.callback(_resume, other)
        if sys.platform == "linux":
            allowed = os.sched_getaffinity(0)
            for thread in me.threads():
                os.sched_setaffinity(thread.id, {max(allowed)})
            stack.callback(lambda: [os.sched_setaffinity(t.id, allowed) for t in me.threads()])
        yield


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


def in_turn(*sides: Callable[[], object]) -> list[float]:
    """Calls a second of each side: the median of three turns of a second."""
    turns = [[calls_per_second(side) for side in sides] for _ in range(3)]
    return [statistics.median(rates) for rates in zip(*turns, strict=True)]
