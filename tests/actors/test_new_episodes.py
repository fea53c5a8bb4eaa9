"""What an env's next episode starts from, in every collector: the curriculum, and kept `info`."""

from functools import cache

import numpy as np
import pytest

from headrace.actors.collectors import SteppingCollector
from headrace.actors.lane_collector import LaneCollector
from headrace.actors.xla_collector import XlaCollector
from headrace.core.errors import BadInput
from headrace.core.specs import RowFormat
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.engines.xla_envs import XlaEnvs
from headrace.envs.tasks.jax_task import JaxTask
from headrace.policies.exploring import deterministic
from tests import gym_toys, saved
from tests.envs.curriculum_toys import Ladder, Veteran
from tests.envs.helpers import kernels_of, load

COUNT = 19
POLICY = saved.policy((2,), 1)
BEHAVIOUR = deterministic(POLICY.spec)


class Tripping(Veteran):
    """The second step of each episode is bad."""

    def step(self, state, action):
        state = super().step(state, action)
        return state.replace(reward=1 / (state.info["fresh"] - 2))


@cache
def task_of(toy, *arguments):
    keep_info = ["kept", "unread"] if issubclass(toy, Veteran) else []
    return JaxTask(toy(*arguments), episode_length=3, keep_info=keep_info)


def lane_envs(task):
    return LaneEnvs(kernels_of(task), task.spec, COUNT)


COLLECTORS = {
    "native": lambda task: LaneCollector(lane_envs(task), BEHAVIOUR, RowFormat()),
    "lanes": lambda task: SteppingCollector(lane_envs(task), task.spec, COUNT, BEHAVIOUR),
    "xla": lambda task: XlaCollector(task, COUNT, BEHAVIOUR),
    "xla_envs": lambda task: SteppingCollector(XlaEnvs(task, COUNT), task.spec, COUNT, BEHAVIOUR),
}
in_every_collector = pytest.mark.parametrize("kind", COLLECTORS)


def started(kind, task):
    collector = COLLECTORS[kind](task)
    collector.restart(np.random.default_rng(0))
    return collector


def observed(collector, steps, column=1):
    """One number of the observation after each step, on which all the envs must agree."""
    values = collector.collect(POLICY.arrays, steps).next_obs["state"][..., column]
    assert (values == values[:, :1]).all()
    return values[:, 0].tolist()


@in_every_collector
def test_a_new_stage_holds_from_each_envs_next_episode(kind):
    collector = started(kind, task_of(Ladder, 2))
    assert observed(collector, 4) == [2, 2, 2, 2]
    collector.set_curriculum(np.array([5.0]))
    assert observed(collector, 4) == [2, 2, 5, 5]


@in_every_collector
def test_kept_info_passes_to_the_next_episode_and_the_rest_starts_afresh(kind):
    collector = started(kind, task_of(Veteran))
    assert observed(collector, 4) == [11, 12, 13, 14]
    assert observed(collector, 4, column=0) == [2, 3, 1, 2]


@in_every_collector
def test_a_restart_keeps_no_info(kind):
    collector = started(kind, task_of(Veteran))
    observed(collector, 3)
    collector.restart(np.random.default_rng(0))
    assert observed(collector, 3) == [11, 12, 13]


def test_a_kept_value_that_is_not_finite_stays_as_it_was():
    assert observed(started("native", task_of(Veteran, 13)), 5) == [11, 12, 13, 13, 13]


def test_a_bad_step_leaves_kept_values_as_they_were():
    assert observed(started("native", task_of(Tripping)), 4) == [11, 12, 12, 13]


def test_an_unknown_key_is_refused_with_the_keys_that_there_are():
    with pytest.raises(BadInput, match=r"has no 'level'\. Choose from fresh, kept, unread"):
        load(Veteran, keep_info="kept,level")


def test_a_gymnasium_env_has_no_info_to_keep():
    with pytest.raises(BadInput, match="keep_info: it needs a Brax or Playground env"):
        load(gym_toys.Echo, keep_info="level")
