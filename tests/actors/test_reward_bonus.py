"""A bonus changes the rewards that are trained on, and no other."""

import numpy as np
import pytest

from headrace.actors.reward_bonus import RewardBonus
from headrace.core.errors import BadInput
from headrace.envs.api import StepResult
from tests import toys
from tests.running import saved_rows, train

ENV = toys.named("Penalised")


def test_a_bad_step_and_a_value_that_is_not_finite_add_nothing():
    no = np.zeros((1, 3), bool)
    metrics = np.float32([[[9, 2], [9, np.nan], [9, 2]]])
    steps = StepResult(np.ones((1, 3), "f"), no, no, np.array([[False, False, True]]), metrics)
    assert RewardBonus(("speed", "lift"), {"lift": 3}).added(steps).reward.tolist() == [[7, 1, 1]]


@pytest.mark.slow
def test_replay_gets_the_bonus_and_evaluations_the_envs_own_reward(tmp_path):
    result = train(tmp_path, env=ENV, reward_bonus={"reward/tracking": 0.5})
    assert set(saved_rows(tmp_path)[:, 5]) == {2.5}
    assert result.summary["eval_return"] == 10


@pytest.mark.parametrize(
    ("bonus", "message"), [("lift=1", "no metric 'lift'"), ("lift=high", "a number for each name")]
)
def test_a_bonus_that_cannot_be_added_is_refused(tmp_path, bonus, message):
    with pytest.raises(BadInput, match=message):
        train(tmp_path, env=ENV, reward_bonus=bonus)
