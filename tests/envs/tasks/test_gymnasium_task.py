"""Episodes of Gymnasium envs."""

import numpy as np
import pytest

from tests import gym_toys
from tests.envs.helpers import load, reset_envs


def test_gymnasium_envs_get_scaled_actions_and_give_their_true_last_observation():
    envs, rng = reset_envs(load(gym_toys.Echo, env_args={"last": 4}, action_repeat=3), 3)
    before = envs.observe()["state"]
    assert len(set(before[:, 2])) == 3
    actions = np.float32([[-1], [0.5], [1]])
    assert envs.step(actions).reward.tolist() == [-18, 0, -6]
    result = envs.step(actions)
    assert (result.reward.tolist(), result.terminated.all()) == ([-6, 0, -2], True)
    assert envs.observe()["state"][:, :2].tolist() == [[4, 10], [4, 16], [4, 18]]
    envs.reset(np.array([1]), rng)
    assert envs.observe()["state"][:, 0].tolist() == [4, 0, 4]
    assert not before[:, :2].any()


@pytest.mark.parametrize(("given", "length"), [(None, 200), (7, 7), (300, 300)])
def test_a_gymnasium_time_limit_is_the_envs_own_unless_one_is_set(given, length):
    envs, _ = reset_envs(load("gymnasium:Pendulum-v1", episode_length=given), 1)
    results = [envs.step(np.zeros((1, 1), np.float32)) for _ in range(length)]
    assert [bool(result.truncated[0]) for result in results] == [False] * (length - 1) + [True]
    assert not results[-1].terminated[0]
