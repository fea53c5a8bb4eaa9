"""The real learner's ledger and weight publishing, driven by simulated actors that answer at once.

python benchmarks/many_actors.py
"""

import pickle
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.config import loader
from headrace.core.messages import ChunkReport, Lease, Weights
from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.shard import Shard
from headrace.tools.bench.learner import synthetic_learner
from headrace.tools.bench.synthetic_rows import LAYOUT

SECONDS = 3.0


class Simulated:
    """Its messages are pickled, as they would be to cross a network."""

    incarnation = 0

    def __init__(self, name: str, leases: deque[Any]) -> None:
        self.name, self._leases = name, leases
        self.version = self.weights = self.chunks = 0

    def send(self, method: str, lease: Lease, weights: Weights | None) -> Future[Any]:
        pickle.dumps((lease, weights), 5)
        if weights is not None:
            self.version = weights.version
            self.weights += 1
        self._leases.append((self, lease, self.version))
        return Future()


def measure(count: int) -> dict[str, float]:
    """An update follows each round of the actors, so every lease goes with new weights."""
    settings = replace(
        loader.resolve({"env": "ant", "preset": "gpu", "in_process": True}),
        steps=None,
        samples_per_insert="off",
        warmup_steps=0,
        batch_size=8,
        updates_per_call=1,
        critic_layers=(8,),
    )
    leases: deque[Any] = deque()
    actors = [Simulated(f"actor-{n}", leases) for n in range(count)]
    shard = Shard(0, 64, LAYOUT.width, np.random.default_rng(0))
    stats = shard.insert(0, np.zeros((64, LAYOUT.width), np.float32))
    peers = Peers({"shard-0": LocalPeer(shard), **{actor.name: actor for actor in actors}})
    learner = synthetic_learner(settings, peers)
    learner.add_shard("shard-0", stats)
    for actor in actors:
        learner.add_actor(actor.name)
    spent, rows = 0.0, settings.chunk_rows
    while spent < SECONDS:
        learner.step()
        start = time.perf_counter()
        for _ in range(count):
            actor, lease, version = leases.popleft()
            actor.chunks += 1
            made = ChunkReport(
                lease, actor.name, version, rows, 0, 0.0, 0, {}, "shard-0", rows, 0, stats
            )
            learner.report(made)
        spent += time.perf_counter() - start
    chunks = [actor.chunks for actor in actors]
    return {
        "Actors": count,
        "Receipts/s": sum(chunks) / spent,
        "Weights sent/s": sum(actor.weights for actor in actors) / spent,
        "Weights, kB": len(pickle.dumps(learner.snapshot().policy.arrays)) / 1000,
        "Fewest chunks": min(chunks),
        "Most chunks": max(chunks),
    }


if __name__ == "__main__":
    results = [measure(count) for count in (10, 100, 1000)]
    for cells in (results[0], ["---"] * 6, *([f"{x:,.0f}" for x in r.values()] for r in results)):
        print("|", " | ".join(cells), "|")
