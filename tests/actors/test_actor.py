"""The actor role, with a real collector."""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from headrace.actors.actor import Actor
from headrace.actors.opening import collector_for
from headrace.config.settings import Settings
from headrace.core.messages import Lease, Weights
from headrace.core.peers import LocalPeer, Peers
from headrace.core.specs import transition_layout
from headrace.data_mode import data_mode
from headrace.envs.engines import selection
from headrace.envs.loading import load_task
from headrace.replay_server.shard import Shard
from tests import toys
from tests.actors.scripted import Scripted

SETTINGS = Settings(
    env=toys.named("Homing"), episode_length=10, envs_per_actor=4, chunk_steps=10, n_step=1
)


@pytest.fixture(scope="module")
def task():
    return load_task(SETTINGS)


@pytest.fixture(scope="module")
def engine(task):
    return selection.choose(task, "lanes")


@pytest.fixture
def reports():
    """What the learner has been told."""
    return []


@pytest.fixture
def make_actor(task, engine, reports):
    def make_actor(act, shard, learner_incarnation=0):
        learner = LocalPeer(SimpleNamespace(report=reports.append), learner_incarnation)
        peers = Peers({"learner": learner, "shard-0": shard})
        collector = collector_for(task, engine, SETTINGS.envs_per_actor, Scripted(act))
        builder = data_mode(SETTINGS).chunk_builder(transition_layout(task.spec), SETTINGS.discount)
        return Actor("actor-0", SETTINGS, collector, builder, (), peers, np.random.default_rng(0))

    return make_actor


def test_an_actor_collects_one_chunk_a_lease_with_the_newest_weights(task, make_actor, reports):
    def act_as_the_weights_say(action, obs, noise):
        return np.full((4, 1), action), {}

    layout = transition_layout(task.spec)
    shard = Shard(0, 1000, layout.width, np.random.default_rng(0))
    actor = make_actor(act_as_the_weights_say, LocalPeer(shard), learner_incarnation=1)
    assert not actor.step()
    actor.grant(Lease(0, 7), Weights(0, 98, 0, 1.0))  # from a learner that has been replaced
    actor.grant(Lease(1, 0), Weights(1, 5, 0, 0.0))
    actor.grant(Lease(1, 1), Weights(1, 3, 0, 1.0))
    actor.grant(Lease(0, 8), Weights(0, 99, 0, 1.0))
    while actor.step():
        pass
    assert not actor.step()
    assert [report.lease for report in reports] == [Lease(1, 0), Lease(1, 1)]
    for report in reports:
        assert report.weights_version == 5
        assert (report.steps, report.rows, report.episodes, report.return_sum) == (40, 40, 4, 0)
    stored, _ = shard.snapshot(0, 1000)
    assert not layout.unpack(stored.rows)["action"].any()


def test_a_chunk_is_reported_as_soon_as_it_is_stored_even_during_the_next(make_actor, reports):
    replies = []
    reported_by_step = []

    def insert_later(*_):
        replies.append(Future())
        return replies[-1]

    def act(weights, obs, noise):
        reported_by_step.append(len(reports))
        assert actor.work_count == 0  # or else this step would look hung, with none timed before it
        if len(reported_by_step) == 13:
            replies[0].set_result(None)
        return noise, {}

    actor = make_actor(act, SimpleNamespace(incarnation=0, send=insert_later))
    for number in range(2):
        actor.grant(Lease(0, number), Weights(0, 0, 0, None))
        actor.step()
    assert reported_by_step == [0] * 13 + [1] * 7
    assert actor.work_count == 1
