"""The learner with real shards, fed by hand."""

import time

import jax
import numpy as np
import pytest

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.peers import LocalPeer, Peers
from headrace.core.specs import EnvSpec, transition_layout
from headrace.learner.learner import Learner
from headrace.replay_server.shard import Shard

SPEC = EnvSpec({"state": (3,)}, True, 2, None, None)
LAYOUT = transition_layout(SPEC)
SMALL = {"policy_layers": (8,), "critic_layers": (8,), "batch_size": 10, "updates_per_call": 5}
ROWS = np.random.default_rng(0).random((25, LAYOUT.width), np.float32)


class Inbox:
    def __init__(self):
        self.versions, self.leases = [], []

    def set_weights(self, weights):
        self.versions.append(weights.version)

    def grant(self, lease):
        self.leases.append((lease, self.versions[-1]))


@pytest.mark.parametrize("in_process", [True, False], ids=["in turn", "with a prefetch thread"])
def test_it_holds_the_ratio_and_keeps_fast_and_slow_actors_supplied(in_process):
    settings = Settings(
        **SMALL,
        steps=1000,
        envs_per_actor=25,
        chunk_steps=1,
        warmup_steps=50,
        in_process=in_process,
    )
    shard, fast, slow = Shard(0, 1000, LAYOUT.width, np.random.default_rng(0)), Inbox(), Inbox()
    roles = {"shard-0": shard, "actor-0": fast, "actor-1": slow}
    peers = Peers({name: LocalPeer(role) for name, role in roles.items()})
    agent, cpu = make_agent(settings, SPEC), jax.devices("cpu")
    learner = Learner(settings, agent, LAYOUT, peers, cpu, incarnation=1, started=time.time())
    learner.add_shard("shard-0", shard.status().stats)
    learner.add_actor("actor-0")
    learner.add_actor("actor-1")
    learner.report(ChunkReport(Lease(0, 0), "actor-0", 0, 25, 0, 0.0, 0, {}, "shard-0", 25))
    assert learner.status().totals.env_steps == 0, "a receipt of an older epoch was counted"

    for turn in range(2000):
        learner.step()
        for name, actor in [("actor-0", fast), ("actor-1", slow)][: 1 + (turn % 5 == 0)]:
            if actor.leases:
                lease, version = actor.leases.pop(0)
                stats = shard.insert(lease, ROWS)
                learner.report(
                    ChunkReport(lease, name, version, 25, 0, 0.0, 0, {}, "shard-0", 25, 0, stats)
                )
        if (status := learner.status()).finished:
            break
    assert (status.totals.env_steps, status.totals.samples, status.gradient_steps) == (
        1000,
        4000,
        400,
    )
    assert status.totals.lag_sum > 0
    for actor in (fast, slow):
        assert actor.versions == sorted(set(actor.versions))
        assert actor.versions[-1] > 100

    twin = Learner(settings, agent, LAYOUT, peers, cpu, incarnation=2, started=time.time())
    twin.restore(learner.snapshot())
    assert twin.snapshot().gradient_steps == 400
    np.testing.assert_equal(twin.snapshot()[3:], learner.snapshot()[3:])
    twin.step()
    assert twin.status().finished
