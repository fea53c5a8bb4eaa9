"""An edit of an env's numbers reuses its checked kernels, and those run the new numbers."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.base import State

from headrace.envs.engines import kernel_check
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import JaxTask
from tests.envs.helpers import (
    checked_engine,
    kernels_of,
    load,
)

pytestmark = pytest.mark.usefixtures("empty_cache")


class Drift:
    """An env whose every number can be edited, as can `term`, which is code."""

    action_size = 2

    def __init__(self, weight=0.5, gains=(1.0, 2.0), limit=0.9, start=0.25, term=jnp.square):
        self.weight = weight
        self.gains = jnp.array(gains)
        self.limit = limit
        self.start = start
        self.term = term

    def reset(self, key):
        return State(None, jnp.full(2, self.start), jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        obs = jnp.clip(state.obs + self.gains * action, -self.limit, self.limit)
        reward = jax.jit(lambda x: 1 - self.weight * self.term(x).sum())(obs)
        return state.replace(obs=obs, reward=reward)


def checked(task):
    """The checked engine, and the phases of building and checking that it went through."""
    phases = []
    return checked_engine(task, "lanes", phases.append), phases


def first_step(task, engine):
    envs = LaneEnvs(engine.lane_build, task.spec, 3)
    envs.reset(np.arange(3), np.random.default_rng(0))
    return envs.step(np.full((3, task.spec.action_size), 0.25, np.float32))


@pytest.mark.parametrize("repeat", [1, 3])
@pytest.mark.parametrize(
    "edit",
    [{"weight": 2.0}, {"weight": 0.0}, {"weight": 1}, {"gains": (-1.0, 0.5)}, {"limit": 0.3}],
    ids=str,
)
def test_an_edit_builds_and_checks_nothing_and_gives_the_new_result(edit, repeat):
    before = JaxTask(Drift(), 10, repeat)
    old, _ = checked(before)
    env = Drift(start=0.125, **edit)
    task = JaxTask(env, 20, repeat)
    engine, phases = checked(task)
    assert not phases
    assert engine.trusted

    state = env.reset(None)
    expected = 0
    for _ in range(repeat):
        state = env.step(state, jnp.full(2, 0.25))
        expected += state.reward
    np.testing.assert_allclose(first_step(task, engine).reward, expected, rtol=1e-6)
    assert first_step(before, old).reward[0] != pytest.approx(expected)


def test_an_edit_of_the_code_is_built_and_checked():
    checked(JaxTask(Drift()))
    assert checked(JaxTask(Drift(term=jnp.abs)))[1]


def test_a_term_is_checked_even_while_its_weight_is_zero():
    task = JaxTask(Drift(weight=0.0))
    wrong = kernels_of(JaxTask(Drift(weight=0.0, term=jnp.abs)))
    assert "reward" in kernel_check.mismatch(task, wrong)


def test_the_check_catches_a_stale_number():
    task = JaxTask(Drift(weight=0.51))
    build = kernels_of(task)
    stale = kernels_of(JaxTask(Drift(weight=0.5)))
    assert stale.key == build.key
    assert "reward" in kernel_check.mismatch(task, replace(build, kernels=stale.kernels))


@pytest.mark.slow
def test_a_reward_weight_is_data_and_a_mass_is_code():
    def spot(**overrides):
        return load("playground:SpotFlatTerrainJoystick", env_args=overrides)

    stock = spot()
    edited = spot(**{"reward_config.scales.torques": 0.0, "reward_config.tracking_sigma": 0.5})
    assert edited.step.digest != stock.step.digest
    assert edited.step.code_digest == stock.step.code_digest
    assert edited.reset.code_digest == stock.reset.code_digest

    env = stock.env
    env._mjx_model = env.mjx_model.replace(body_mass=env.mjx_model.body_mass * 1.01)
    assert JaxTask(env).step.code_digest != stock.step.code_digest
