"""`headrace.make_vec_env` behaves as a Gymnasium `VectorEnv`."""

import os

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


@pytest.mark.parametrize(("users_own", "expected"), [(None, "false"), ("true", "true")])
def test_jax_is_told_not_to_preallocate_only_while_the_env_loads(monkeypatch, users_own, expected):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.delenv(name, raising=False)
    if users_own:
        monkeypatch.setenv(name, users_own)

    def factory():
        assert os.environ[name] == expected
        return gym_toys.Echo()

    headrace.make_vec_env(factory, 1)
    assert os.environ.get(name) == users_own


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


@pytest.fixture(scope="module", params=["lanes", "xla"])
def counting(request):
    return headrace.make_vec_env(
        toys.Counting, 3, env_args={"last": 0}, episode_length=2, engine=request.param
    )


def test_an_envs_own_seed_decides_its_episodes_in_any_slot(counting):
    def two_starts(seeds):
        first = counting.reset(seed=seeds)[0]
        second = [counting.step(STILL)[0] for _ in range(3)][-1]
        return np.stack([first[:, 1], second[:, 1]], axis=1)

    tags = two_starts([5, 6, 7])
    assert len(np.unique(tags)) == 6
    np.testing.assert_array_equal(two_starts([7, 7, 5]), tags[[2, 2, 0]])
    np.testing.assert_array_equal(two_starts([None, 5, None])[1], tags[0])


def test_one_seed_gives_the_same_starts_after_a_list_of_seeds(counting):
    first = counting.reset(seed=1)[0]
    counting.reset(seed=[1, 2, 3])
    np.testing.assert_array_equal(counting.reset(seed=1)[0], first)


def test_a_reset_mask_restarts_its_envs_and_leaves_the_others(counting):
    counting.reset(seed=0)
    counting.step(STILL)
    last = counting.step(STILL)[0]
    obs, _ = counting.reset(options={"reset_mask": np.array([False, True, False])})
    np.testing.assert_array_equal(obs[[0, 2]], last[[0, 2]])
    assert obs[1, 0] == 0
    assert counting.step(STILL)[0][:, 0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": [1, 2]}, "2 seeds for 3 envs"),
        ({"options": {"level": 1}}, "no options but reset_mask"),
        ({"options": {"reset_mask": np.ones(2, bool)}}, r"shape \(3,\)"),
    ],
)
def test_a_reset_that_cannot_be_done_is_refused(counting, keywords, message):
    with pytest.raises(ValueError, match=message):
        counting.reset(**keywords)
