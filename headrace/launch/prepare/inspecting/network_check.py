"""Runs a user's networks once, to refuse a fault before a run. This module imports JAX."""

import jax
import jax.numpy as jnp
import numpy as np

from headrace.agents.agent import AlgorithmAgent
from headrace.agents.networks.network import Network
from headrace.core.errors import BadInput
from headrace.envs.sources import user_code
from headrace.policies.mlp_graph import OBS, OUTPUTS
from headrace.system.origins import place_of

_ROWS = 5
_MOVE = 0.02  # about what a few updates do to a weight
_TOLERANCE = 1e-3  # as a share of the outputs: above rounding, and far below another function
_BFLOAT16_TOLERANCE = 5e-2


def check_shapes(setting: str, network: Network) -> None:
    """Raises `BadInput` unless the network maps [B, inputs] to [B, outputs]."""
    place = place_of(type(network.module))
    inputs = jax.ShapeDtypeStruct((_ROWS, network.input_size), np.float32)
    with user_code.as_bad_input(setting, place), jax.enable_x64(False):
        variables = jax.eval_shape(network.init, np.zeros(2, np.uint32))
        result = jax.eval_shape(network.module.apply, variables, inputs)
    shape = getattr(result, "shape", f"a {type(result).__name__}")
    if shape != (_ROWS, network.outputs):
        raise BadInput(
            f"{setting}: {place} gave {shape} for inputs of shape {inputs.shape}. It must give "
            f"{(_ROWS, network.outputs)}: as many outputs as its factory was asked for."
        )


def check_acting(agent: AlgorithmAgent, network: Network) -> None:
    """Raises `BadInput` unless the saved policy computes what the learner's does on a batch."""
    rng = np.random.default_rng(0)
    obs = rng.normal(size=(_ROWS, network.input_size)).astype(np.float32)

    def moved(weights: jax.Array) -> jax.Array:
        """A layer that starts at zero would hide all that comes before it."""
        return weights + rng.normal(0, _MOVE, weights.shape).astype(weights.dtype)

    def run(key: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        state = agent.init(key)
        policy = state.learned["policy"]
        policy = policy | {"params": jax.tree.map(moved, policy["params"])}
        state = state._replace(learned=state.learned | {"policy": policy})
        return network.apply(state.learned["policy"], jnp.asarray(obs)), agent.params(state).network

    with jax.enable_x64(False):
        jitted = jax.jit(run, compiler_options={"xla_backend_optimization_level": 0})
        traced = jitted.trace(np.zeros(2, np.uint32))
        expected, arrays = jax.device_get(traced.lower().compile()(np.zeros(2, np.uint32)))
    outputs = agent.policy_spec.network(arrays, {OBS: obs})[OUTPUTS]
    expected = expected[:, : outputs.shape[1]]
    place = place_of(type(network.module))
    if not np.isfinite(expected).all():
        raise BadInput(f"policy_network: {place} gives NaN or infinity near its initial weights.")
    tolerance = _BFLOAT16_TOLERANCE if "bf16" in str(traced.jaxpr) else _TOLERANCE
    if not abs(outputs - expected).max() <= tolerance * abs(expected).max() + 1e-6:
        raise BadInput(
            f"policy_network: {place} gives one env other outputs alone than in a batch. An actor "
            "treats each env separately, so take no statistics over the batch axis."
        )
