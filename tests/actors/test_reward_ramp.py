"""The penalty ramp changes the rewards that are trained on, and no other."""

import numpy as np
import pytest

from headrace.actors.reward_ramp import RewardRamp
from headrace.core.errors import BadInput
from headrace.envs.api import StepResult
from headrace.policies.penalty_ramp import RewardTerms
from tests import toys
from tests.running import saved_rows, train

TERMS = RewardTerms.among(("height", "reward/energy", "reward/tracking"), "track*")


def steps(energy, tracking, reward):
    metrics = np.float32([[[99, *terms] for terms in zip(energy, tracking, strict=True)]])
    no = np.zeros((1, len(reward)), bool)
    return StepResult(np.float32([reward]), no, no, no, metrics)


def test_a_reward_that_is_scaled_by_the_period_and_cut_off_at_zero_stays_so():
    played = steps(energy=[-1, -4, -16], tracking=[2, 2, 2], reward=[0.02, 0, 0])
    np.testing.assert_allclose(RewardRamp(TERMS).scaled(played, 0.25).reward, [[0.035, 0.02, 0]])


def test_a_reward_that_may_be_negative_stays_so():
    played = steps(energy=[-1, -16], tracking=[2, 2], reward=[1, -14])
    np.testing.assert_allclose(RewardRamp(TERMS).scaled(played, 0.25).reward, [[1.75, -2]])


def test_at_full_weight_the_reward_is_the_envs_whatever_its_terms_are():
    played = steps(energy=[-1], tracking=[2], reward=[7])
    assert RewardRamp(TERMS).scaled(played, 1.0).reward == 7


def test_replay_gets_the_ramp_and_evaluations_the_envs_own_reward(tmp_path):
    result = train(tmp_path, env=toys.named("Penalised"), steps=4000, penalty_ramp=2000)
    rewards = saved_rows(tmp_path)[:, 5]  # after two observations of two numbers, and the action
    assert (rewards.max(), rewards.min()) == (3, 1)
    assert len(np.unique(rewards)) > 3
    assert {line["eval_return"] for line in result.metrics if "eval_return" in line} == {10}
    scales = [line.get("curriculum/penalty_scale") for line in result.metrics]
    assert [scale for scale in scales if scale is not None][-1] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "logs no term of its reward"),
        ({"env": toys.named("Penalised"), "task_rewards": "speed"}, "Choose from energy, tracking"),
    ],
)
def test_a_ramp_that_the_env_cannot_take_is_refused(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        train(tmp_path, penalty_ramp=1000, **settings)
