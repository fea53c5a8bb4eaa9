"""Domain randomisation."""

import numpy as np
import pytest

from headrace import BadInput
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
        (gym_toys.Echo, toys.heavier, "needs a Brax or Playground env"),
    ],
)
def test_randomisation_that_cannot_work_is_refused(env, function, message):
    with pytest.raises(BadInput, match=message):
        load(env, randomize=function)
