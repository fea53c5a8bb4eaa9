"""A small env's rows, and networks whose outputs are known."""

import jax
import jax.numpy as jnp
import numpy as np

from headrace.agents import make_agent
from headrace.agents.parts.moments import Moments
from headrace.config.settings import Settings
from headrace.core.specs import transition_layout
from headrace.policies.spaces import EnvSpec

SPEC = EnvSpec({"privileged_state": (5,), "state": (3,)}, False, 2, None, None)
KEY = jax.random.PRNGKey(0)
RMS_5 = Moments(jnp.float32(3), jnp.float32(16), jnp.float32(1))  # sqrt(3^2 + 16) = 5


def small(**settings):
    return Settings(policy_layers=(8,), critic_layers=(8,), **settings)


def small_agent(algo, **settings):
    return make_agent(small(algo=algo, **settings), SPEC)


def initial_state(agent):
    return jax.jit(agent.init, compiler_options={"xla_backend_optimization_level": 0})(KEY)


def explorer(agent, state):
    """A function from observations and noise to an actor's actions and extra fields."""
    behaviour = agent.exploration
    arrays = agent.exploring(agent.params(state))

    def act(obs, noise):
        decision = behaviour.step(arrays, obs, noise, behaviour.initial_carry(len(noise)))
        return decision.action, decision.extra_fields

    return act


def make_batch(rows=4, offset=0.0, **columns):
    """Random transitions, with the given columns in place of theirs."""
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


def with_policy(state, policy):
    return state._replace(learned=state.learned | {"policy": policy})


def shaken(state, scale=0.3):
    """The state with random weights, whose networks give outputs that are far from 0."""
    rng = np.random.default_rng(1)
    learned = jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype("f"), state.learned)
    return state._replace(learned=learned)


def differs(a, b):
    return any(np.any(x != y) for x, y in zip(*map(jax.tree.leaves, (a, b)), strict=True))
