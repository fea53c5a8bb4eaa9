"""State that a JAX env keeps on itself is refused or warned of, by the attribute's name."""

import jax
import jax.numpy as jnp
import pytest
from brax.envs.base import State, Wrapper
from brax.envs.fast import Fast

from headrace import BadInput
from headrace.envs.tasks.jax_task import JaxTask
from tests.envs.helpers import load


class Keeping:
    """Sets `kept` in `reset` and in `step`, and is rewarded with it if `reads`."""

    action_size = 1

    def __init__(self, at_reset, at_step, reads=True):
        self.at_reset = at_reset
        self.at_step = at_step
        self.reads = reads

    def reset(self, key):
        self.kept = self.at_reset(key)
        return State(None, jnp.zeros(1), jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        reward = state.reward + (self.kept if self.reads else 0)
        self.kept = self.at_step(self.kept, action)
        return state.replace(reward=reward)


def test_a_step_that_reads_what_reset_drew_into_an_attribute_is_refused():
    with pytest.raises(BadInput, match=r"in <lambda>, step reads self\.kept.*state\.info"):
        load(lambda: Keeping(jax.random.uniform, lambda kept, action: kept))


@pytest.mark.parametrize("at_step", [lambda kept, action: kept + 1, lambda kept, action: action[0]])
def test_an_attribute_that_step_changes_is_warned_of_inside_a_wrapper(at_step):
    (warning,) = JaxTask(Wrapper(Keeping(lambda key: 0, at_step))).warnings
    assert "step changes self.kept" in warning


def test_an_attribute_that_step_sets_to_the_same_value_is_harmless():
    assert not JaxTask(Keeping(lambda key: 1000, lambda kept, action: 1000.0)).warnings


def test_an_array_that_is_kept_and_never_read_is_harmless():
    env = Keeping(jax.random.uniform, lambda kept, action: action, reads=False)
    assert not JaxTask(env).warnings


def test_a_built_in_env_that_counts_its_traces_gets_no_warning():
    assert not JaxTask(Fast()).warnings
