"""The real learner's ledger and weight publishing, driven by simulated actors that answer at once.

python benchmarks/many_actors.py
"""

import pickle
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from common.tables import print_header, print_row
from headrace.config import loader
from headrace.core.messages import ChunkReport, Lease
from headrace.tools.bench.learner import local_shard, synthetic_learner


class OpenLease(NamedTuple):
    """A lease that has been granted and not yet reported."""

    actor: "SimulatedActor"
    lease: Lease
    weights_version: int


class Result(NamedTuple):
    """One row of the table."""

    actors: int
    reports_per_second: float
    weights_per_second: float
    weights_kb: float
    fewest_chunks: int
    most_chunks: int


class SimulatedActor:
    """A `Peer` that queues the leases it is granted. It pickles each call, as a network would."""

    incarnation = 0

    def __init__(self, name: str, open_leases: deque[OpenLease]) -> None:
        self.name = name
        self.weights_received = 0
        self.chunks = 0
        self._open_leases = open_leases
        self._weights_version = 0

    def send(self, method: str, *args: Any) -> Future[Any]:
        pickle.dumps(args, protocol=5)
        lease, weights = args  # the learner calls nothing but `grant`
        if weights is not None:
            self._weights_version = weights.version
            self.weights_received += 1
        self._open_leases.append(OpenLease(self, lease, self._weights_version))
        return Future()


def measure(count: int, seconds: float = 3.0) -> Result:
    """Times the reports of `count` actors.

    An update follows each round of the actors, so every lease goes with new weights.
    """
    settings = replace(
        loader.resolve({"env": "ant", "preset": "gpu", "in_process": True}),
        steps=None,
        samples_per_insert="off",
        warmup_steps=0,
        batch_size=8,
        updates_per_call=1,
        critic_layers=(8,),
    )
    peers, shard_stats = local_shard(64)
    [(shard, stats)] = shard_stats.items()
    learner = synthetic_learner(settings, peers)
    learner.add_shard(shard, stats)
    open_leases: deque[OpenLease] = deque()
    actors = [SimulatedActor(f"actor-{n}", open_leases) for n in range(count)]
    for actor in actors:
        peers.link(actor.name, actor)
        learner.add_actor(actor.name)

    rows = settings.chunk_rows
    elapsed = 0.0
    while elapsed < seconds:
        learner.step()
        start = time.perf_counter()
        for _ in range(count):
            actor, lease, version = open_leases.popleft()
            actor.chunks += 1
            report = ChunkReport(
                lease, actor.name, version, rows, 0, 0.0, 0, {}, shard, rows, stats=stats
            )
            learner.report(report)
        elapsed += time.perf_counter() - start

    chunks = [actor.chunks for actor in actors]
    return Result(
        actors=count,
        reports_per_second=sum(chunks) / elapsed,
        weights_per_second=sum(actor.weights_received for actor in actors) / elapsed,
        weights_kb=len(pickle.dumps(learner.snapshot().policy.arrays)) / 1000,
        fewest_chunks=min(chunks),
        most_chunks=max(chunks),
    )


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    print_header(
        "Actors", "Reports/s", "Weights sent/s", "Weights, kB", "Fewest chunks", "Most chunks"
    )
    for count in (10, 100, 1000):
        print_row(*(f"{value:,.0f}" for value in measure(count)))


if __name__ == "__main__":
    main()
