"""Episodes of Gymnasium envs, and the contract that those envs are held to."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from headrace.core.errors import BadInput
from tests.envs.helpers import load, reset_envs
from tests.gym_toys import Echo


def test_gymnasium_envs_get_scaled_actions_and_give_their_true_last_observation():
    envs, rng = reset_envs(load(Echo, env_args={"last": 4}, action_repeat=3), 3)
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


def steps_to_truncation(task):
    envs, _ = reset_envs(task, 1)
    still = np.zeros((1, task.spec.action_size), np.float32)
    return next(n for n in range(1, 2000) if envs.step(still).truncated[0])


@pytest.mark.parametrize(
    ("make", "given", "length"),
    [
        (lambda: TimeLimit(Echo(), 1500), None, 1500),
        (lambda: TimeLimit(TimeLimit(Echo(), 5), 9), None, 5),
        (lambda: TimeLimit(TimeLimit(Echo(), 5), 9), 12, 12),
        (lambda: RecordEpisodeStatistics(TimeLimit(Echo(), 5)), 3, 3),
        (lambda: gymnasium.make("Pendulum-v1"), 210, 210),
    ],
)
def test_the_length_that_a_factorys_task_states_is_the_one_played(make, given, length):
    task = load(make, episode_length=given)
    assert task.episode_length == steps_to_truncation(task) == length


class Adapter(gymnasium.Env):
    """Holds another env, without being a `Wrapper`."""

    def __init__(self, env):
        self.env = env
        self.observation_space = env.observation_space
        self.action_space = env.action_space


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: TimeLimit(env, 5), Adapter])
def test_a_factory_that_gives_one_env_to_every_slot_is_refused(wrap):
    shared = Echo()
    with pytest.raises(BadInput, match=r"same Echo \(.*gym_toys.py\).*new env at each call"):
        load(lambda: wrap(shared))


def test_a_factory_that_hands_out_a_pool_of_envs_is_refused_when_one_comes_again():
    pool = [Echo() for _ in range(4)]

    def make():
        pool.append(pool.pop(0))
        return pool[0]

    task = load(make)
    with pytest.raises(BadInput, match="new env at each call"):
        reset_envs(task, 8)


class Scripted(gymnasium.Env):
    """Has the spaces and gives the results that it is made with."""

    observation_space = Box(-9, 9, (2,))
    action_space = Box(-1, 1, (1,))
    obs = np.zeros(2)
    rest = (1.0, False, False, {})

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        return self.obs, {}

    def step(self, action):
        assert np.asarray(action) in self.action_space
        return self.obs, *self.rest


def scripted(**attributes):
    return load(lambda: Scripted(**attributes))


def first_step(task):
    envs, _ = reset_envs(task, 1)
    return envs.step(np.zeros((1, task.spec.action_size), np.float32)), envs.observe()


@pytest.mark.parametrize(
    "space",
    [
        Box(-np.inf, np.inf, (1,)),
        Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (1,)),
        Box(0, np.finfo(np.float64).max, (1,), np.float64),
        Box(np.float32([-1, -1e30]), np.float32([1, 1])),
        Box(np.finfo(np.float16).min, np.finfo(np.float16).max, (1,), np.float16),
    ],
)
def test_action_bounds_that_stand_for_no_limit_are_refused(space):
    with pytest.raises(BadInput, match=r"infinite or huge. Give Scripted \(.*\) an action_space"):
        scripted(action_space=space)


def test_each_action_of_a_matrix_is_scaled_to_its_own_bounds():
    low = np.float32([[0, 10, 20], [30, 40, 50]])
    task = scripted(action_space=Box(low, low + 2))
    actions = np.float32([[-1, 0, 1, 1, 0, -1]])
    assert task.actions.for_env(actions).tolist() == [[[0, 11, 22], [32, 41, 50]]]


def test_a_nested_observation_becomes_arrays_named_by_their_paths():
    one = Box(0, 9, (1,))
    space = Dict(arm=Dict(joints=Tuple([one, Box(0, 9, ())])), image=Box(0, 9, (1, 2), np.uint8))
    obs = {"arm": {"joints": ([1], 2)}, "image": np.uint8([[3, 4]])}
    _, seen = first_step(scripted(observation_space=space, obs=obs))
    assert {key: batch[0].tolist() for key, batch in seen.items()} == {
        "arm/joints/0": [1],
        "arm/joints/1": 2,
        "image": [[3, 4]],
    }


@pytest.mark.parametrize("wrap", [np.array, lambda x: [x], lambda x: np.full((1, 1), x)])
def test_a_reward_or_a_flag_of_one_element_is_taken_as_that_element(wrap):
    result, _ = first_step(scripted(rest=(wrap(0.5), wrap(True), wrap(False), {})))
    assert (result.reward.tolist(), result.terminated.tolist()) == ([0.5], [True])


@pytest.mark.parametrize(
    ("attributes", "fault"),
    [
        ({"rest": (np.ones(2), False, False, {})}, r"reward is of shape \(2,\)"),
        ({"rest": (None, False, False, {})}, "reward is None"),
        ({"rest": (1.0, np.ones(2, bool), False, {})}, "terminated is of shape"),
        ({"rest": (1.0, False, {})}, "five values"),
        ({"reset": lambda seed: np.zeros(2)}, r"reset did not return \(obs, info\)"),
        ({"obs": np.zeros(1)}, r"obs has shape \(1,\), and its space says \(2,\)"),
        ({"observation_space": Dict(goal=Box(0, 1)), "obs": {}}, r"no array at obs\['goal'\]"),
        ({"observation_space": Dict(room=Discrete(2))}, r"obs\['room'\].*FlattenObservation"),
        ({"action_space": None}, "has no action_space"),
    ],
)
def test_a_break_of_the_contract_is_refused_with_its_field_and_file(attributes, fault):
    with pytest.raises(BadInput, match=fault) as refusal:
        scripted(**attributes)
    assert __file__ in str(refusal.value)


def test_a_close_that_raises_is_one_warning(caplog):
    envs, _ = reset_envs(scripted(close=lambda: 1 / 0), 3)
    envs.close()
    (warning,) = caplog.messages
    assert "did not close" in warning
    assert "ZeroDivisionError" in warning


def test_sys_exit_in_an_env_is_an_error_and_not_headraces_own_exit():
    with pytest.raises(BadInput, match="raised SystemExit: 0"):
        scripted(step=lambda action: sys.exit(0))
