"""What a JAX env must give. A refusal names the env, the field and the way out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace import BadInput
from headrace.envs.tasks.jax_task import JaxTask
from tests import toys
from tests.envs.helpers import load


class Edited(toys.Counting):
    """Replaces some fields of each state, or derives them from the state before a step."""

    def __init__(self, at_reset, at_step=lambda state: {}, action_size=1):
        super().__init__()
        self.at_reset = at_reset
        self.at_step = at_step
        self.action_size = action_size

    def reset(self, key):
        return super().reset(key).replace(**self.at_reset)

    def step(self, state, action):
        return state.replace(**self.at_step(state))


def reward_after(env, steps):
    task = JaxTask(env)
    episode = task.reset(np.zeros(2, np.uint32))
    for _ in range(steps):
        episode, result = task.step(episode, jnp.zeros(1))
    return result.reward


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Edited({"obs": np.zeros(0)}), "the observation of <lambda> is empty"),
        (Edited({"obs": {}}), "the observation of <lambda> is empty"),
        (Edited({"obs": {"a/b": 0, "a": {"b": 1}}}), "2 parts of obs have the path 'a/b'"),
        (Edited({"info": {"gait": "trot"}}), r"in <lambda>, state.info\['gait'\] is a str"),
        (Edited({"reward": np.zeros(4)}), r"reward has shape \(4,\). Give one env"),
        (Edited({}, lambda state: {"done": state.obs}), r"done is \(\) after reset and \(2,\)"),
        (Edited({"info": [0]}, lambda state: {"info": (0,)}), "changed the type of a container"),
        (Edited({}, action_size=(4, 3)), r"action_size is \(4, 3\). Make it one whole number"),
    ],
)
def test_an_env_that_breaks_the_contract_is_refused(env, message):
    with pytest.raises(BadInput, match=message):
        load(lambda: env)


def test_a_whole_number_at_reset_keeps_the_fractions_that_a_loop_in_step_adds():
    def tick(state):
        return {"reward": jax.lax.fori_loop(0, 2, lambda _, x: x + 0.125, state.reward)}

    assert reward_after(Edited({"reward": 0}, tick), steps=3) == 0.75


def test_a_plain_number_at_reset_takes_the_precision_of_what_step_adds_to_it():
    env = Edited({"reward": 0}, lambda state: {"reward": state.reward + jnp.uint8(100)})
    assert reward_after(env, steps=3) == 300 % 256


def test_a_negative_number_at_reset_is_not_wrapped_into_the_unsigned_type_that_step_gives():
    def remember(state):
        return {"reward": state.info["last"], "info": {"last": jnp.uint8(5)}}

    assert reward_after(Edited({"info": {"last": -1}}, remember), steps=1) == -1


def test_a_short_metric_is_named_by_element_and_a_long_one_is_warned_of():
    task = JaxTask(Edited({"metrics": {"feet": np.zeros((2, 1)), "scan": np.zeros(33)}}))
    assert task.spec.metrics == ("feet/0/0", "feet/1/0")
    (warning,) = task.warnings
    assert "'scan' has shape (33,), and is not logged" in warning
