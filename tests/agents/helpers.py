"""A small env's rows, and networks whose outputs are known."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from headrace.agents.parts.moments import Moments
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec, transition_layout
from headrace.policies.behaviours import behaviour

SPEC = EnvSpec({"privileged_state": (5,), "state": (3,)}, False, 2, None, None)
KEY = jax.random.PRNGKey(0)
RMS_5 = Moments(jnp.float32(3), jnp.float32(16), jnp.float32(1))


def small(**settings):
    return Settings(policy_layers=(8,), critic_layers=(8,), **settings)


def begin(agent):
    return jax.jit(agent.init, compiler_options={"xla_backend_optimization_level": 0})(KEY)


def explorer(settings, agent, params):
    """From observations and noise to what an actor does."""
    return partial(behaviour(settings, agent.policy_spec), agent.exploring(jax.device_get(params)))


def make_batch(rows=4, offset=0.0, **columns):
    layout = transition_layout(SPEC)
    batch = layout.unpack(
        np.random.default_rng(0).random((rows, layout.width), np.float32) + offset
    )
    return batch | {name: np.float32(column) for name, column in columns.items()}


def constant(network, outputs):
    """The weights of a network that gives `outputs` whatever it is shown."""
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, np.float32), network)
    zeros["params"]["Dense_1"]["bias"] = np.float32(outputs)
    return zeros


def differs(a, b):
    return any(np.any(x != y) for x, y in zip(*map(jax.tree.leaves, (a, b)), strict=True))
