"""Domain randomisation."""

import jax.numpy as jnp
import numpy as np
import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import sources
from headrace.envs.api import ended
from tests import gym_toys, toys
from tests.envs.helpers import load, reset_envs


@pytest.mark.parametrize("engine", ["lanes", "xla"])
def test_a_random_mass_is_fixed_in_an_episode_and_new_in_the_next_with_one_trace(engine):
    task = load(toys.Weighing, randomize=toys.heavier, episode_length=3)
    masses = []
    for actor in ("actor-0", "actor-1"):
        envs, rng = reset_envs(task, 2, engine, actor)
        for _ in range(4):
            first = envs.observe()["state"]
            for _ in range(3):
                result = envs.step(np.zeros((2, 1), np.float32))
                assert (envs.observe()["state"][:, 1:] == first[:, 1:]).all()
                assert (result.metrics[:, 0] == first[:, 1]).all()
            assert (first[:, 2] == 10).all()  # the change that it makes for all envs alike
            masses += first[:, 1].tolist()
            envs.reset(np.flatnonzero(ended(result)), rng)
    assert len(set(masses)) == 16
    assert all(1 <= mass < 2 for mass in masses)
    assert (task.env.traces, task.env.sys.mass) == (1, 1)


@pytest.mark.parametrize(
    ("env", "function", "message"),
    [
        (toys.Weighing, lambda model, rng: model, "the model and its in_axes"),
        (toys.Weighing, lambda model, rng: (model, toys.Model(0, None)), "one entry for each key"),
        (toys.Homing, toys.heavier, "keeps no model"),
        (toys.Weighing, "playground", "Playground registers no randomiser"),
        (gym_toys.Echo, toys.heavier, "needs a Brax or Playground env"),
    ],
)
def test_randomisation_that_cannot_work_is_refused(env, function, message):
    with pytest.raises(BadInput, match=message):
        load(env, randomize=function)


class Weightless(toys.Counting):
    """Has a model, and never reads it."""

    def __init__(self):
        super().__init__()
        self.sys = toys.Model(jnp.ones(()), jnp.ones(()))


class StartingHeavy(Weightless):
    """Only its reset reads its model."""

    def reset(self, key):
        return self.begin(jnp.zeros(2) + self.sys.mass)


def same_mass(model, rng):
    return toys.Model(jnp.ones(len(rng)), model.gravity), toys.Model(0, None)


@pytest.mark.parametrize(
    ("env", "function", "message"),
    [
        (Weightless, toys.heavier, "nothing reads model.mass"),
        (toys.Weighing, same_mass, "model.mass does not depend on rng"),
        (toys.Weighing, lambda model, rng: (model, None), "in_axes name no field"),
    ],
)
@pytest.mark.parametrize("repeat", [1, 2])
def test_randomisation_that_leaves_all_envs_alike_is_warned_of(env, function, message, repeat):
    (warning,) = load(env, randomize=function, action_repeat=repeat).warnings
    assert message in warning


@pytest.mark.parametrize("env", [toys.Weighing, StartingHeavy])
def test_a_field_that_step_or_reset_reads_gets_no_warning(env):
    assert load(env, randomize=toys.heavier).warnings == ()


def test_none_goes_over_a_configs_own_randomiser(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('env = "ant"\nrandomize = "gone.py:heavier"')
    assert sources.locate(loader.resolve({"randomize": "none"}, config)).randomize is None


@pytest.mark.slow
def test_playground_names_the_randomiser_that_is_registered_for_the_env():
    task = load("playground:go1joystickflatterrain", randomize="playground")
    assert ".geom_friction" in task.whole.model


@pytest.mark.slow
def test_a_playground_env_with_no_registered_randomiser_is_refused():
    with pytest.raises(BadInput, match="no randomiser for playground:PendulumSwingup"):
        load("playground:PendulumSwingup", randomize="playground")
