"""Shards on a private Ray with no run round them, to be measured."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.peers import Peers
from headrace.core.roles import SHARD, kind_of
from headrace.core.specs import EnvSpec, transition_layout
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare import sizing
from headrace.launch.runtime.ray import private_ray

_PATIENCE_SECONDS = 120.0


@contextmanager
def lone_shards(settings: Settings, spec: EnvSpec, count: int) -> Iterator[Peers]:
    """Ray's store is sized as for a run with these settings. A shard that is lost is an error."""
    env_info = EnvInfo(spec, transition_layout(spec), 0, 0, 1, 1, {}, False)
    placement = Placement(1, count, "cpu", 1, sizing.store_bytes(settings, env_info, 1, count))
    names = [name for name in placement.roles if kind_of(name) == SHARD]
    with private_ray.private(placement):
        from ray.exceptions import RayError

        from headrace.launch.runtime.ray.runtime import RayRuntime

        with closing(RayRuntime(placement, None, names)) as runtime:
            runtime.follow(
                Plan(settings, env_info, placement, Engine(EngineKind.GYMNASIUM), 0, 0, 0), None
            )
            for name in names:
                runtime.launch(name, 0, None)
            try:
                _await(runtime.peers)
                yield runtime.peers
                _await(runtime.peers)
            except (RayError, TimeoutError) as error:
                raise RunFailed(
                    "a shard died or froze. Was the machine short of memory?"
                ) from error


def _await(shards: Peers) -> None:
    for name in shards.names():
        while shards.role(name).status().result(_PATIENCE_SECONDS) is None:
            time.sleep(0.02)
