"""The evaluator role, with a real collector on each engine."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import open_collector
from headrace.config.settings import Settings
from headrace.core.messages import Score
from headrace.envs.api import EngineKind
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.policies.policy import Policy, PolicySpec
from tests import saved, toys

SETTINGS = Settings(env=toys.named("Homing"), episode_length=10, eval_episodes=32)


@pytest.fixture(scope="module")
def task():
    return load_task(SETTINGS)


@pytest.fixture(scope="module")
def lanes(task):
    return selection.choose(task, "lanes")


@pytest.fixture(params=["lanes", "xla", "another CPU's"])
def engine(request, lanes):
    if request.param == "lanes":
        return lanes
    if request.param == "xla":
        return Engine(EngineKind.XLA)
    target = replace(lanes.build.target, cpu="x")
    return Engine(EngineKind.LANES, replace(lanes.build, target=target, kernels={}))


def homing_policy(gain):
    spec = PolicySpec("state", (1,), 10.0, (), "relu", "tanh", (-1.0,), (1.0,), None)
    arrays = {"obs_mean": [100], "obs_std": [1], "kernel_0": [[-gain]], "bias_0": [0]}
    return Policy(spec, {name: np.float32(value) for name, value in arrays.items()})


def test_the_evaluator_scores_the_known_best_policy(task, engine):
    evaluator = Evaluator(SETTINGS, partial(open_collector, SETTINGS, task.spec, engine, 32))
    for ticket, (gain, expected) in enumerate([(100, 9.5), (0, 0)]):
        evaluator.submit(ticket, homing_policy(gain))
        while evaluator.step():
            pass
        status = evaluator.status()
        assert status.ticket == ticket
        assert status.evaluation.returns.tolist() == [expected] * 32
        assert status.evaluation.lengths.tolist() == [10] * 32


@pytest.mark.parametrize("is_plain", [True, False])
def test_doing_nothing_is_scored_beside_the_first_policy(task, lanes, is_plain):
    policy = homing_policy(100)
    if not is_plain:
        policy = replace(policy, spec=replace(policy.spec, graph=policy.spec.network))
    collector = partial(open_collector, SETTINGS, task.spec, lanes, 32)
    evaluator = Evaluator(SETTINGS, collector, with_baseline=True)
    evaluator.submit(0, policy)
    while evaluator.step():
        pass
    status = evaluator.status()
    assert (status.baseline_return, status.evaluation.score.eval_return) == (0, 9.5)


def evaluation_in(toy):
    """The evaluation of a still policy in a toy that observes two numbers."""
    settings = replace(SETTINGS, env=toys.named(toy))
    task = load_task(settings)
    engine = selection.choose(task, "lanes")
    evaluator = Evaluator(settings, partial(open_collector, settings, task.spec, engine, 32))
    evaluator.submit(0, saved.policy((2,), 1, scale=0))
    while evaluator.step():
        pass
    return evaluator.status().evaluation


def test_bad_episodes_are_counted_and_left_out_of_the_figures():
    evaluation = evaluation_in("Blowing")
    cut_short = int((evaluation.lengths == 5).sum())
    assert 0 < cut_short < 32
    assert evaluation.score == Score(10, cut_short)
    assert (evaluation.return_std, evaluation.mean_length) == (0, 10)


def test_a_policy_whose_episodes_are_all_bad_has_no_return():
    assert evaluation_in("AlwaysNan").score == Score(None, 32)
