"""An env that uses 64-bit JAX keeps its precision, and trains."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.config import loader
from headrace.envs.loading import load_task
from headrace.envs.tasks.jax_task import JaxTask
from tests import running, toys


class Fine(toys.Homing):
    """Earns 1 a step from a difference that float32 would lose."""

    def reset(self, key):
        return super().reset(key).replace(reward=0)

    def step(self, state, action):
        one = jnp.ones(())
        return state.replace(obs=state.obs + action, reward=(one + 2.0**-40 - one) * 2.0**40)


@pytest.fixture
def _back_to_32_bits():
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.usefixtures("_back_to_32_bits")
def test_an_env_from_a_64_bit_program_is_loaded_in_64_bits_elsewhere():
    with jax.enable_x64(True):
        settings = loader.resolve({"env": toys.Counting})
    assert load_task(settings).obs_dtypes == {"state": "float64"}


def test_a_whole_number_at_reset_widens_to_64_bits():
    with jax.enable_x64(True):
        task = JaxTask(Fine())
        _, result = task.step(task.reset(np.zeros(2, np.uint32)), np.zeros(1, np.float32))
    assert result.reward == 1


@pytest.mark.slow
@pytest.mark.usefixtures("_back_to_32_bits")
def test_a_64_bit_env_trains_32_bit_networks_on_xla(tmp_path):
    jax.config.update("jax_enable_x64", True)
    settings = running.PPO | {"steps": 1000, "action_repeat": 2}
    result = running.train(tmp_path, env=Fine, **settings)
    assert (result.summary["engine"], result.summary["eval_return"]) == ("xla", 10)
    assert result.summary["gradient_steps"] > 0
    assert {array.dtype for array in result.policy.arrays.values()} == {np.dtype("float32")}
