"""The actor and the evaluator, with real collectors and shards."""

import itertools
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from headrace.actors.actor import Actor
from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import open_collector
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.messages import Lease, Weights
from headrace.core.peers import LocalPeer, Peers
from headrace.core.specs import transition_layout
from headrace.envs.api import EngineKind
from headrace.envs.engines import selection as engines
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.policies.policy import Policy, PolicySpec
from headrace.replay_server.shard import Shard
from tests import toys
from tests.actors.scripted import Scripted

SETTINGS = Settings(
    env=toys.named("Homing"), episode_length=10, envs_per_actor=4, chunk_steps=10, n_step=1
)


@pytest.fixture(scope="module")
def lanes():
    task = load_task(SETTINGS)
    return task.spec, engines.choose(task, "lanes")


class Receipts(list):
    report = list.append


def make_actor(lanes):
    """Its weights are the one action that it takes."""
    layout, receipts = transition_layout(lanes[0]), Receipts()
    shard = Shard(0, 1000, layout.width, np.random.default_rng(0))
    peers = Peers({"learner": LocalPeer(receipts, 1), "shard-0": LocalPeer(shard)})
    collector = open_collector(
        SETTINGS, *lanes, 4, Scripted(lambda w, obs, _: (np.ones((4, 1)) * w, {}))
    )
    actor = Actor("actor-0", SETTINGS, collector, layout, (), peers, seeds.stream(0, 0, "actor-0"))
    return actor, receipts, lambda: layout.unpack(shard.snapshot(0, 1000)[0].rows)


def test_an_actor_collects_one_chunk_a_lease_with_the_newest_weights(lanes):
    actor, receipts, stored = make_actor(lanes)
    for incarnation, version, action in [(1, 5, 0.0), (1, 3, 1.0), (0, 99, 1.0)]:
        actor.set_weights(Weights(incarnation, version, 0, np.float32(action)))
    assert not actor.step()
    actor.grant(Lease(0, 7))  # of an older epoch
    actor.grant(Lease(1, 0))
    while actor.step():
        pass
    [chunk_report] = receipts
    assert (chunk_report.lease, chunk_report.weights_version) == (Lease(1, 0), 5)
    assert (
        chunk_report.steps,
        chunk_report.rows,
        chunk_report.episodes,
        chunk_report.return_sum,
    ) == (40, 40, 4, 0)
    assert not stored()["action"].any()


def test_a_chunk_is_reported_as_soon_as_it_is_stored_even_during_the_next(lanes):
    replies, receipts, heard = [], Receipts(), []

    def insert_later(*_):
        replies.append(Future())
        return replies[-1]

    def behaviour(weights, obs, noise):
        heard.append(len(receipts))
        assert actor.done == 0  # else this chunk would be held to the time of none before it
        if len(heard) == 13:
            replies[0].set_result(None)
        return noise, {}

    shard = SimpleNamespace(incarnation=0, send=insert_later)
    peers = Peers({"learner": LocalPeer(receipts), "shard-0": shard})
    parts = (
        open_collector(SETTINGS, *lanes, 4, Scripted(behaviour)),
        transition_layout(lanes[0]),
        (),
        peers,
    )
    actor = Actor("actor-0", SETTINGS, *parts, np.random.default_rng(0))
    actor.set_weights(Weights(0, 0, 0, None))
    for number in range(2):
        actor.grant(Lease(0, number))
        actor.step()
    assert heard == [0] * 13 + [1] * 7
    assert actor.done == 1


def test_no_two_roles_or_starts_share_a_stream():
    names = itertools.product((0, 1), (0, 1, 2**32, 2**32 + 1), ("actor-1", "actor-10"))
    assert len({seeds.stream(*name).integers(2**62) for name in names}) == 16


def homing_policy(gain):
    policy_spec = PolicySpec("state", (1,), 10.0, (), "relu", "tanh", (-1.0,), (1.0,), None)
    arrays = {"obs_mean": [100], "obs_std": [1], "kernel_0": [[-gain]], "bias_0": [0]}
    return Policy(policy_spec, {name: np.float32(value) for name, value in arrays.items()})


@pytest.mark.parametrize("engine", ["lanes", "xla", "another CPU's"])
def test_the_evaluator_scores_the_known_best_policy(lanes, engine):
    spec, chosen = lanes
    if engine == "xla":
        chosen = Engine(EngineKind.XLA)
    elif engine != "lanes":  # its code must not be run here
        chosen = Engine(
            EngineKind.LANES,
            replace(chosen.build, target=replace(chosen.build.target, cpu="x"), kernels={}),
        )
    evaluator = Evaluator(SETTINGS, partial(open_collector, SETTINGS, spec, chosen, 32))
    for ticket, (gain, expected) in enumerate([(100, 9.5), (0, 0)]):
        evaluator.submit(ticket, homing_policy(gain))
        while evaluator.step():
            pass
        status = evaluator.status()
        scored, score = status.ticket, status.evaluation
        assert scored == ticket
        assert score.returns.tolist() == [expected] * 32
        assert score.lengths.tolist() == [10] * 32
