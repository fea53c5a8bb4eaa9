"""A whole actor's steps a second on one core, and from that, how many feed one learner.

python benchmarks/sizing.py [ENV ...]
"""

import math
import statistics
import sys
from types import SimpleNamespace

import jax
import numpy as np
from measures import alone, on_each_core

from headrace.actors.actor import Actor
from headrace.actors.opening import collector_for
from headrace.agents import make_agent, make_exploration
from headrace.config import loader
from headrace.core.messages import Lease, Weights
from headrace.core.peers import LocalPeer, Peers
from headrace.data_mode import data_mode
from headrace.envs import sources
from headrace.envs.engines import selection
from headrace.envs.loading import load_task
from headrace.replay_server.shard import Shard
from headrace.tools.bench.timing import calls_per_second

LEARNER_SAMPLES = 10**6  # a second
RATIOS = (4, 16, 64)


def measure(env: str) -> tuple[float, int]:
    """With the GPU preset's untrained SAC policy, resets, folding, and a shard in this process."""
    settings = sources.locate(loader.resolve({"env": env, "preset": "gpu"}))
    task, rng = load_task(settings), np.random.default_rng(0)
    agent = make_agent(settings, task.spec)
    mode = data_mode(settings)
    layout = mode.layout(task.spec)
    chosen = selection.choose(task, "auto")
    behaviour = make_exploration(settings, agent.policy_spec)
    collector = collector_for(task, chosen, settings.envs_per_actor, behaviour, mode.row_format)
    roles = {
        "learner": SimpleNamespace(report=lambda chunk_report: None),
        "shard-0": Shard(0, 10**5, layout.width, rng),
    }
    peers = Peers({name: LocalPeer(role) for name, role in roles.items()})
    builder = mode.chunk_builder(layout, settings.discount)
    actor = Actor("actor-0", settings, collector, builder, task.spec.metrics, peers, rng)
    params = jax.jit(lambda key: agent.params(agent.init(key)))(np.zeros(2, np.uint32))
    weights = Weights(0, 0, 0, agent.exploring(jax.device_get(params)))

    def chunk() -> None:
        actor.grant(Lease(0, actor.done), weights)
        actor.step()

    chunk()
    with alone():
        rate = statistics.median(calls_per_second(chunk, 0.7) for _ in range(3))
    return rate * settings.chunk_rows, layout.row_bytes


def main(envs: list[str]) -> None:
    ratios = " | ".join(f"Actors, ratio {ratio}" for ratio in RATIOS)
    print(f"| Env | Steps/s an actor | Bytes a row | MB/s an actor | {ratios} |")
    print("| --- " * (4 + len(RATIOS)) + "|")
    for env, (speed, size) in zip(envs, on_each_core(measure, envs), strict=True):
        counts = (math.ceil(1.2 * LEARNER_SAMPLES / ratio / speed) for ratio in RATIOS)
        cells = [env, f"{round(speed, -3):,.0f}", size, f"{speed * size / 1e6:.0f}", *counts]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [env for env, backends in sources.BUILT_IN.items() if backends])
