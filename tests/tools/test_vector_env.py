"""`headrace.make_vec_env` behaves as a Gymnasium `VectorEnv`."""

import gymnasium
import numpy as np
import pytest

import headrace
from tests import gym_toys, toys

STILL = np.zeros((3, 1), np.float32)


@pytest.mark.parametrize(
    ("env", "engine"), [(toys.Counting, "lanes"), (toys.Counting, "xla"), (gym_toys.Echo, "auto")]
)
@pytest.mark.parametrize("last", [0, 2], ids=["time limit", "termination"])
def test_the_step_after_an_end_resets(env, engine, last):
    envs = headrace.make_vec_env(env, 3, env_args={"last": last}, episode_length=2, engine=engine)
    assert isinstance(envs, gymnasium.vector.VectorEnv)
    first, _ = envs.reset(seed=1)
    steps = [envs.step(STILL) for _ in range(4)]
    obs, reward, terminated, truncated = (np.array([step[n] for step in steps]) for n in range(4))
    assert obs[:, 0, 0].tolist() == [1, 2, 0, 1]
    assert (reward[:, 0] != 0).tolist() == [True, True, False, True]
    assert terminated[:, 0].tolist() == [False, bool(last), False, False]
    assert truncated[:, 0].tolist() == [False, not last, False, False]
    assert obs[0] in envs.observation_space
    assert (obs[2, :, -1] != first[:, -1]).all()
    np.testing.assert_array_equal(envs.reset(seed=1)[0], first)


def test_gymnasiums_own_wrappers_count_its_episodes_and_metrics_reach_info():
    simulator = headrace.make_vec_env(toys.Weighing, 3, randomize=toys.heavier, episode_length=4)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(simulator)
    envs.reset(seed=0)
    for _ in range(9):
        obs, _, _, _, info = envs.step(STILL)
    assert info["episode"]["l"].tolist() == [4, 4, 4]
    np.testing.assert_array_equal(info["a/mass"], obs[:, 1])


def test_dict_observations_lie_in_a_dict_space():
    envs = headrace.make_vec_env(toys.Asymmetric, 3)
    assert envs.reset()[0] in envs.observation_space
    assert envs.single_observation_space["privileged_state"].shape == (5,)


def test_a_step_before_the_first_reset_is_refused():
    with pytest.raises(RuntimeError, match="reset before step"):
        headrace.make_vec_env(gym_toys.Echo, 3).step(STILL)


def test_actions_of_the_wrong_shape_are_refused():
    envs = headrace.make_vec_env(gym_toys.Echo, 3)
    envs.reset()
    with pytest.raises(ValueError, match=r"shape \(1,\), not \(3, 1\)"):
        envs.step(STILL[0])


def test_a_batch_of_no_envs_is_refused():
    with pytest.raises(headrace.BadInput, match="num_envs: 0"):
        headrace.make_vec_env("ant", 0)


def test_a_bad_step_truncates_and_shows_no_nan():
    envs = headrace.make_vec_env(toys.Blowing, 32)
    doomed = envs.reset(seed=0)[0][:, 1] < 0.25
    for _ in range(5):
        obs, _, _, truncated, info = envs.step(np.zeros((32, 1)))
    assert np.isfinite(obs).all()
    assert truncated.tolist() == info["bad_step"].tolist() == doomed.tolist()


def test_a_discrete_env_takes_choices_from_zero():
    envs = headrace.make_vec_env(gym_toys.Naming, 20)
    assert envs.single_action_space == gymnasium.spaces.Discrete(3)
    shown = envs.reset(seed=0)[0][:, 0].astype(int)
    assert envs.step(shown - 5)[1].tolist() == [1] * 20
