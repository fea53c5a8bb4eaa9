"""`headrace.make_vec_env` of a Gymnasium env is `SyncVectorEnv`, but for a Box's scaling."""

import copy
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import iterate
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from tests import gym_toys

ENVS = 3
STILL = np.zeros((ENVS, 1), np.float32)

shapes = st.sampled_from([(), (1,), (3,), (2, 3)])
dtypes = st.sampled_from([np.float32, np.float64, np.uint8, np.int64])
leaves = st.builds(spaces.Box, st.just(0), st.just(9), shapes, dtypes) | st.builds(
    spaces.MultiBinary, st.just(2)
)
observation_spaces = st.recursive(
    leaves,
    lambda parts: (
        st.dictionaries(st.sampled_from(["state", "b", "a"]), parts, min_size=1).map(spaces.Dict)
        | st.lists(parts, min_size=1, max_size=2).map(spaces.Tuple)
    ),
    max_leaves=4,
)
action_spaces = st.builds(
    spaces.Box,
    st.sampled_from([-1, -3, 0]),
    st.sampled_from([1, 8]),
    shapes,
    st.sampled_from([np.float32, np.float64]),
) | st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2))
seeds = (
    st.none() | st.integers(0, 9) | st.lists(st.none() | st.integers(0, 9), min_size=3, max_size=3)
)
masks = st.lists(st.booleans(), min_size=ENVS, max_size=ENVS).filter(any).map(np.array)
options = st.none() | st.fixed_dictionaries({}, optional={"reset_mask": masks, "level": st.just(2)})


class Recorded(gymnasium.Env):
    """Gives random results in any spaces, and lists the calls that it gets."""

    def __init__(self, observation_space, action_space):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = action_space
        self.calls = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls.append(("reset", seed, copy.copy(options)))
        return self.observe(), {"level": int(self.np_random.integers(9))}

    def step(self, action):
        self.calls.append(("step", np.asarray(action)))
        reward, ends, runs_out, tells = self.np_random.random(4)
        info = {"contact": {"force": np.full(2, tells)}, "word": "hit"} if tells < 0.5 else {}
        return self.observe(), reward, bool(ends < 0.2), bool(runs_out < 0.1), info

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()


@st.composite
def factories(draw):
    observation_space = draw(observation_spaces)
    action_space = draw(action_spaces)
    limit = draw(st.none() | st.integers(2, 4))

    def make():
        env = Recorded(observation_space, action_space)
        return TimeLimit(env, limit) if limit else env

    return make


def random_actions(rng, space):
    """Actions for `make_vec_env`, and what they mean in `space`. Eighths scale with no rounding."""
    if isinstance(space, spaces.Discrete):
        choices = space.start + rng.integers(space.n, size=ENVS)
        return choices, choices
    unit = rng.integers(-10, 11, (ENVS, *space.shape)) / 8
    share = (unit.clip(-1, 1) + 1) / 2
    return unit, ((1 - share) * space.low + share * space.high).astype(space.dtype)


@settings(max_examples=40)
@given(factories(), st.lists(st.tuples(seeds, options), max_size=2))
def test_its_calls_and_results_are_those_of_sync_vector_env(make, later_resets):
    ours = headrace.make_vec_env(make, ENVS)
    theirs = SyncVectorEnv([make] * ENVS)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space.shape == theirs.action_space.shape
    rng = np.random.default_rng(0)
    for seed, reset_options in [(0, None), *later_resets]:
        starts = [
            envs.reset(seed=seed, options=copy.copy(reset_options)) for envs in (ours, theirs)
        ]
        assert data_equivalence(*starts, exact=True)
        for _ in range(6):
            our_actions, their_actions = random_actions(rng, theirs.single_action_space)
            assert data_equivalence(ours.step(our_actions), theirs.step(their_actions), exact=True)
    assert data_equivalence(ours.get_attr("calls"), theirs.get_attr("calls"), exact=True)


class Single(gymnasium.Env):
    """A vector env of one, as the plain env that Gymnasium's checker takes."""

    def __init__(self, envs):
        self.envs = envs
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        obs, info = self.envs.reset(seed=seed, options=options)
        return self.only(obs), info

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.envs.step([action])
        return self.only(obs), reward[0], bool(terminated[0]), bool(truncated[0]), {}

    def only(self, obs):
        assert obs in self.envs.observation_space
        return next(iterate(self.envs.observation_space, obs))


class Steady(Recorded):
    """Is never truncated, since the checker takes a truncated first step for a fault."""

    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        return obs, reward, terminated, False, info


@settings(max_examples=10)
@given(observation_spaces, action_spaces)
def test_it_passes_gymnasiums_own_checks(observation_space, action_space):
    envs = headrace.make_vec_env(lambda: Steady(observation_space, action_space), 1)
    with warnings.catch_warnings(action="ignore"):  # its advice on the generated spaces
        check_env(Single(envs), skip_render_check=True)


def test_a_choice_outside_the_envs_own_is_refused():
    envs = headrace.make_vec_env(gym_toys.Naming, ENVS)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="from 5 to 7"):
        envs.step([0, 1, 2])


def test_a_repeated_action_sums_its_rewards_until_the_episodes_end():
    envs = headrace.make_vec_env(gym_toys.Echo, ENVS, env_args={"last": 4}, action_repeat=3)
    envs.reset(seed=0)
    assert [envs.step(STILL)[1][0] for _ in range(3)] == [-6, -2, 0]


class Blowing(gym_toys.Echo):
    """Its second observation is NaN if its action is large."""

    def step(self, action):
        obs, *rest = super().step(action)
        return (obs * np.nan if obs[0] == 2 and action[0] > 16 else obs), *rest


def test_a_bad_step_is_a_marked_truncation_of_zeros_and_then_the_env_restarts():
    envs = headrace.make_vec_env(Blowing, ENVS)
    envs.reset(seed=0)
    envs.step(STILL)
    obs, reward, _, truncated, info = envs.step([[0], [1], [0]])
    assert truncated.tolist() == info["bad_step"].tolist() == [False, True, False]
    assert (obs[1].tolist(), reward.tolist()) == ([0, 0, 0], [-2, 0, -2])
    assert envs.step(STILL)[0][:, 0].tolist() == [3, 0, 3]


def test_an_episode_that_is_cut_at_the_default_length_is_warned_of_once(caplog):
    envs = headrace.make_vec_env(gym_toys.Echo, ENVS)
    envs.reset(seed=0)
    assert [envs.step(STILL)[3].all() for _ in range(1000)].index(True) == 999
    assert caplog.text.count("cut at 1,000 steps") == 1


class Leaving(gym_toys.Echo):
    def step(self, action):
        if self.obs[0] == 1:
            sys.exit(3)
        return super().step(action)


def test_sys_exit_in_an_env_ends_the_users_program_as_it_does_in_gymnasium():
    envs = headrace.make_vec_env(Leaving, ENVS)
    envs.reset(seed=0)
    envs.step(STILL)
    with pytest.raises(SystemExit, match="3"):
        envs.step(STILL)
