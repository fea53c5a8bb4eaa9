"""Runs shards on a private Ray with no other roles, for benchmarks."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from headrace.core.errors import Crashed, RunFailed
from headrace.core.peers import Peers
from headrace.core.roles import SHARD, kind_of
from headrace.launch.plan import Plan
from headrace.launch.runtime.ray import private_ray

_ANSWER_SECONDS = 120.0
_POLL_SECONDS = 0.02


@contextmanager
def run_shards(plan: Plan, on_reply: Callable[[], object] | None = None) -> Iterator[Peers]:
    """Start the plan's shards, and yield them once they are built.

    Ray's thread calls `on_reply` after each reply. Raises `RunFailed` if a shard is lost.
    """
    names = [name for name in plan.placement.roles if kind_of(name) == SHARD]
    with private_ray.private(plan.placement):
        from headrace.launch.runtime.ray.runtime import RayRuntime  # this imports Ray

        with closing(RayRuntime(plan.placement, None, names, on_reply)) as runtime:
            runtime.set_plan(plan, None)
            for name in names:
                runtime.launch(name, 0, None)
            try:
                _wait_for_statuses(runtime.peers)
                yield runtime.peers
                _wait_for_statuses(runtime.peers)
            except (ConnectionError, Crashed, TimeoutError) as error:
                raise RunFailed(
                    "a shard died or froze. Was the machine short of memory?"
                ) from error


def _wait_for_statuses(shards: Peers) -> None:
    for name in shards.names():
        while shards.role(name).status().result(_ANSWER_SECONDS) is None:
            time.sleep(_POLL_SECONDS)
