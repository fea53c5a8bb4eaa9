"""Shards on a private Ray with no run round them, to be measured."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from headrace.core.roles import SHARD, Peers, kind_of
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec, transition_layout
from headrace.envs.plan import Engine
from headrace.launch import machine, private_ray, sizing
from headrace.launch.plan import Plan, Survey

_STARTING_SECONDS = 120.0


@contextmanager
def lone_shards(settings: Settings, spec: EnvSpec, count: int) -> Iterator[Peers]:
    """Ray's store is sized as for a run with these settings."""
    settings = replace(settings, actors=1, shards=count)
    survey = Survey(spec, transition_layout(spec), 0, 0, 1, 1, {}, False)
    placement = sizing.place(settings, survey, machine.local(wants_gpu=False))
    names = [name for name in placement.roles if kind_of(name) == SHARD]
    with private_ray.private(placement):
        from headrace.launch.ray_stage import RayStage

        with closing(RayStage(placement, None, names)) as stage:
            stage.follow(Plan(settings, survey, placement, Engine("host"), 0, 0, 0), None)
            for name in names:
                stage.launch(name, 0, None)
            for name in names:
                while stage.peers.call(name, "status").result(_STARTING_SECONDS) is None:
                    time.sleep(0.02)
            yield stage.peers
