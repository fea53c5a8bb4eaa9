"""The whole learner on a real shard, with the test playing a fast and a slow actor."""

from dataclasses import dataclass

import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.peers import LocalPeer, Peers
from headrace.learner.learner import Learner
from headrace.replay_server.shard import Shard
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.learner import synthetic_learner
from tests.learner.fakes import Inbox, stored_chunk

SMALL = {"policy_layers": (8,), "critic_layers": (8,), "batch_size": 10, "updates_per_call": 5}
CHUNK = synthetic_rows.rows(25)
TURNS_PER_CHUNK = {"actor-0": 1, "actor-1": 5}


@dataclass
class FinishedRun:
    settings: Settings
    learner: Learner
    actors: dict[str, Inbox]


@pytest.fixture(scope="module", params=[True, False], ids=["in turn", "with a prefetch thread"])
def run(request):
    settings = Settings(
        **SMALL,
        steps=1000,
        envs_per_actor=len(CHUNK),
        chunk_steps=1,
        warmup_steps=50,
        in_process=request.param,
    )
    shard = Shard(0, 1000, synthetic_rows.LAYOUT.width, np.random.default_rng(0))
    actors = {name: Inbox() for name in TURNS_PER_CHUNK}
    peers = Peers({name: LocalPeer(role) for name, role in (actors | {"shard-0": shard}).items()})
    learner = synthetic_learner(settings, peers)
    learner.add_shard("shard-0", shard.status().stats)
    for name in actors:
        learner.add_actor(name)
    for turn in range(2000):
        learner.step()
        for name, actor in actors.items():
            if actor.leases and turn % TURNS_PER_CHUNK[name] == 0:
                lease, version = actor.leases.pop(0)
                stats = shard.insert(lease, CHUNK)
                learner.report(stored_chunk(name, lease, len(CHUNK), version, stats))
        if learner.status().finished:
            break
    return FinishedRun(settings, learner, actors)


def test_it_holds_the_ratio(run):
    status = run.learner.status()
    assert status.totals.env_steps == 1000
    assert status.totals.samples == 4000
    assert status.gradient_steps == 400


def test_fast_and_slow_actors_get_ever_newer_weights(run):
    assert run.learner.status().totals.lag_sum > 0
    for actor in run.actors.values():
        assert actor.versions == sorted(set(actor.versions))
        assert actor.versions[-1] > 100


def test_a_learner_restored_from_the_end_has_the_same_state_and_nothing_to_do(run):
    saved = run.learner.snapshot()
    twin = synthetic_learner(run.settings, Peers())
    twin.restore(saved)
    restored = twin.snapshot()
    assert restored.gradient_steps == 400
    np.testing.assert_equal(restored.parts, saved.parts)
    assert restored.totals == saved.totals
    twin.step()
    assert twin.status().finished
