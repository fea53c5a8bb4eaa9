"""A whole actor's steps a second on one core, and from that, how many keep one learner busy.

python benchmarks/sizing.py [ENV ...]
"""

import math
import statistics
import sys
from types import SimpleNamespace
from typing import NamedTuple

import jax
import numpy as np

from common.processes import alone, on_each_core
from common.tables import print_header, print_row
from headrace.actors.actor import Actor
from headrace.actors.opening import collector_for
from headrace.agents import make_agent
from headrace.config import loader
from headrace.core.messages import Lease, Weights
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import LEARNER
from headrace.data_mode import data_mode
from headrace.envs import sources
from headrace.envs.engines import selection
from headrace.envs.loading import load_task
from headrace.envs.sources.built_in import BUILT_IN
from headrace.replay_server.shard import Shard
from headrace.tools.bench.timing import calls_per_second

LEARNER_SAMPLES_PER_SECOND = 10**6
RATIOS = (4, 16, 64)  # of samples per insert
HEADROOM = 1.2
SIZES = {"envs_per_actor": 512, "policy_layers": (256, 128)}


class ActorSpeed(NamedTuple):
    """What one actor sends to replay."""

    steps_per_second: float
    row_bytes: int


def measure(env: str) -> ActorSpeed:
    """Times an actor with an untrained SAC policy, and a shard in this process.

    The time includes resets and the building of n-step rows.
    """
    settings = sources.locate(loader.resolve({"env": env, **SIZES}))
    task = load_task(settings)
    rng = np.random.default_rng(0)
    agent = make_agent(settings, task.spec)
    mode = data_mode(settings)
    layout = mode.layout(task.spec)
    engine = selection.choose(task, "auto")
    exploration = agent.exploration
    collector = collector_for(task, engine, settings.envs_per_actor, exploration, mode.row_format)
    builder = mode.chunk_builder(layout, settings.discount)
    learner = SimpleNamespace(report=lambda chunk_report: None)
    shard = Shard(0, 10**5, layout.width, rng)
    peers = Peers({LEARNER: LocalPeer(learner), "shard-0": LocalPeer(shard)})
    actor = Actor("actor-0", settings, collector, builder, task.spec.metrics, peers, rng)
    params = jax.jit(lambda key: agent.params(agent.init(key)))(np.zeros(2, np.uint32))
    weights = Weights(0, 0, 0, agent.exploring(jax.device_get(params)))

    def collect_chunk() -> None:
        actor.grant(Lease(0, actor.work_count), weights)
        actor.step()

    collect_chunk()
    with alone():
        chunks = statistics.median(calls_per_second(collect_chunk, 0.7) for _ in range(3))
    return ActorSpeed(chunks * settings.chunk_rows, layout.row_bytes)


def main(envs: list[str]) -> None:
    ratio_titles = [f"Actors, ratio {ratio}" for ratio in RATIOS]
    print_header("Env", "Steps/s an actor", "Bytes a row", "MB/s an actor", *ratio_titles)
    wanted_samples = HEADROOM * LEARNER_SAMPLES_PER_SECOND
    for env, (speed, row_bytes) in zip(envs, on_each_core(measure, envs), strict=True):
        actors = [math.ceil(wanted_samples / ratio / speed) for ratio in RATIOS]
        megabytes = speed * row_bytes / 1e6
        print_row(env, f"{round(speed, -3):,.0f}", row_bytes, f"{megabytes:.0f}", *actors)


if __name__ == "__main__":
    main(sys.argv[1:] or [env for env, backends in BUILT_IN.items() if backends])
