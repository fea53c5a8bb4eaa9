"""A real learner and real shards on a private Ray, fed by stand-in actors that share processes."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, LEARNER, SHARD, kind_of
from headrace.launch.plan import Plan
from headrace.launch.runtime.ray import private_ray
from headrace.tools.bench.stand_in import StandInActor

HOST_TITLE = "headrace-stand-ins"
_HOSTS = 2


class _Host:
    """A Ray actor that holds some stand-ins, and steps each only when something has come for it."""

    def __init__(self, names: list[str], handles: dict[str, Any], shape: tuple[int, int]) -> None:
        from headrace.launch.runtime.ray.peer import RayPeer

        chunk = np.random.default_rng(0).random(shape, np.float32)
        self._woken: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._actors = {}
        for name in names:
            wake = partial(self._woken.put, name)
            peers = Peers({role: RayPeer(handle, 0, wake) for role, handle in handles.items()})
            self._actors[name] = StandInActor(name, peers, chunk)
        threading.Thread(target=self._run, daemon=True).start()

    def call(self, name: str, method: str, *args: Any) -> None:
        getattr(self._actors[name], method)(*args)
        self._woken.put(name)

    def _run(self) -> None:
        while True:
            actor = self._actors[self._woken.get()]
            while actor.step():
                pass


class _HandleOfOne:
    """Looks to a `RayPeer` like the handle of one stand-in's own process."""

    def __init__(self, host: Any, name: str) -> None:
        self._host = host
        self._name = name

    @property
    def call(self) -> SimpleNamespace:
        return SimpleNamespace(remote=partial(self._host.call.remote, self._name))


@contextmanager
def fed_learner(plan: Plan) -> Iterator[Peers]:
    """Starts the plan's roles, and yields the learner and the shards once leases are flowing."""
    placement = plan.placement
    shards = [name for name in placement.roles if kind_of(name) == SHARD]
    actors = [name for name in placement.roles if kind_of(name) == ACTOR]
    real = [LEARNER, *shards]
    # Ray starts a worker ahead for each role of the placement.
    with private_ray.private(replace(placement, actors=_HOSTS)):
        import ray

        from headrace.launch.runtime.ray.runtime import RayRuntime

        with closing(RayRuntime(placement, None, real)) as runtime:
            runtime.set_plan(plan, None)
            for name in real:
                runtime.launch(name, 0, None)
            peers = runtime.peers
            while not all(peers.role(name).status().result() for name in real):
                time.sleep(0.2)
            for name in shards:
                runtime.link(LEARNER, name)
                peers.learner.add_shard(name, peers.role(name).status().result().stats)
            handles = {name: runtime.handle(name) for name in real}
            shape = (plan.settings.chunk_rows, plan.env_info.layout.width)
            host_class = ray.remote(num_cpus=0)(type(HOST_TITLE, (_Host,), {}))
            hosts = []
            for index in range(_HOSTS):
                names = actors[index::_HOSTS]
                hosts.append(host_class.remote(names, handles, shape))
                for name in names:
                    handles[LEARNER].link.remote(name, 0, _HandleOfOne(hosts[-1], name))
                    peers.learner.add_actor(name)
            yield peers
