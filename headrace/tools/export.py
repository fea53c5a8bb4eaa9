"""`headrace export`: a saved policy in ONNX, from raw observations to the env's actions."""

import json
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, TensorProto, ValueInfoProto, checker, helper

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.core.messages import Checkpoint
from headrace.policies.mlp_graph import CARRY, OBS, OUTPUTS
from headrace.policies.policy import OBS_MEAN, OBS_STD, Policy, PolicySpec
from headrace.tools.onnx_graph import OnnxBuilder

INPUT = "obs"
OUTPUT = "action"
# Of a policy with memory.
CARRY_INPUT = "carry"
CARRY_OUTPUT = "next_carry"

# Both versions are old enough for the runtimes that robots carry.
_OPSET = 13
_IR_VERSION = 7

_CHECKED_ROWS = 1000
_TOLERANCE = 1e-4  # of an action's bound: far above rounding, and far below a wrong graph
_MOST_TIES = 2  # rounding may break a tie between two choices either way
_LEAST_STD = 1e-4  # the spread of a constant input, in a policy that has no floor on it
_ROUNDING = 1e-6  # and what float32 adds to it, as a share of the input's magnitude
_MOST_LISTED = 20


def _add_normaliser(builder: OnnxBuilder, policy: Policy, obs: str) -> str:
    x = builder.node("Flatten", obs)
    x = builder.node("Sub", x, builder.constant(policy.arrays[OBS_MEAN], OBS_MEAN))
    x = builder.node("Div", x, builder.constant(policy.arrays[OBS_STD], OBS_STD))
    least = builder.constant(np.float32(-policy.spec.obs_clip), "obs_min")
    most = builder.constant(np.float32(policy.spec.obs_clip), "obs_max")
    return builder.node("Clip", x, least, most)


def _add_choice(builder: OnnxBuilder, spec: PolicySpec, logits: str) -> str:
    index = builder.node("ArgMax", logits, axis=1, keepdims=0)
    first = builder.constant(np.int64(spec.action_low[0]), "first_choice")
    return builder.node("Add", index, first)


def _add_continuous_action(builder: OnnxBuilder, spec: PolicySpec, outputs: str) -> str:
    low, high = np.array([spec.action_low, spec.action_high], np.float32)
    x = builder.node("Tanh", outputs)
    x = builder.node("Mul", x, builder.constant((high - low) / 2, "action_scale"))
    x = builder.node("Add", x, builder.constant((high + low) / 2, "action_centre"))
    # Rounding can carry a scaled action past its bound.
    x = builder.node("Max", x, builder.constant(low, "action_low"))
    x = builder.node("Min", x, builder.constant(high, "action_high"))
    if spec.action_shape is None:
        return x
    shape = np.array([-1, *spec.action_shape], np.int64)
    return builder.node("Reshape", x, builder.constant(shape, "action_shape"))


def _floats(name: str, *shape: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])


def _policy_graph(policy: Policy) -> GraphProto:
    spec = policy.spec
    builder = OnnxBuilder()
    network_inputs = {OBS: _add_normaliser(builder, policy, INPUT), CARRY: CARRY_INPUT}
    results = builder.add_graph(spec.network, policy.arrays, network_inputs)
    inputs = [_floats(INPUT, *spec.obs_shape)]
    if spec.choices:
        _add_choice(builder, spec, results[OUTPUTS])
        outputs = [helper.make_tensor_value_info(OUTPUT, TensorProto.INT64, ["batch"])]
    else:
        _add_continuous_action(builder, spec, results[OUTPUTS])
        outputs = [_floats(OUTPUT, *spec.env_action_shape)]
    builder.nodes[-1].output[0] = OUTPUT
    if spec.carry_size:
        builder.node("Identity", results[CARRY])
        builder.nodes[-1].output[0] = CARRY_OUTPUT
        inputs.append(_floats(CARRY_INPUT, spec.carry_size))
        outputs.append(_floats(CARRY_OUTPUT, spec.carry_size))
    constants = list(builder.constants.values())
    return helper.make_graph(builder.nodes, "policy", inputs, outputs, constants)


def to_onnx(checkpoint: Checkpoint, settings: Settings) -> bytes:
    """The checkpoint's policy as an ONNX file, whose metadata says what it was trained on."""
    if unsupported := checkpoint.policy.spec.network.unsupported:
        raise BadInput(
            f"the policy cannot be exported to ONNX, because its network uses {unsupported}. "
            "`headrace.load_policy` runs it, on XLA."
        )
    model = helper.make_model(
        _policy_graph(checkpoint.policy),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="headrace",
        producer_version=version("headrace"),
    )
    spec = checkpoint.policy.spec
    metadata = {
        "obs_key": spec.obs_key,
        "obs_shape": spec.obs_shape,
        "obs_parts": list(spec.obs_shapes.items()),
        "constant_inputs": constant_inputs(checkpoint.policy),
        "action_low": spec.action_low,
        "action_high": spec.action_high,
        "control_period": spec.control_period,
        "carry_size": spec.carry_size,
        "env": settings.env,
        "backend": settings.backend,
        "algo": settings.algo,
        "env_args": settings.env_args or {},
        "env_steps": checkpoint.env_steps,
    }
    metadata |= json.loads(spec.robot or "{}")
    as_json = {name: json.dumps(value, default=str) for name, value in metadata.items()}
    helper.set_model_props(model, as_json)
    checker.check_model(model, full_check=True)
    return model.SerializeToString()


def constant_inputs(policy: Policy) -> dict[str, float]:
    """The value of each input that never varied in training, by a name such as `state[3]`."""
    indices = sorted({*policy.constant_inputs, *_unfloored_inputs(policy)})
    names = _input_names(policy.spec) if indices else []
    return {names[index]: float(policy.arrays[OBS_MEAN][index]) for index in indices}


def _unfloored_inputs(policy: Policy) -> list[int]:
    """Constant inputs of a policy that was saved without a floor on their spread."""
    rounding = _ROUNDING * abs(policy.arrays[OBS_MEAN]).clip(1)
    return np.flatnonzero(policy.arrays[OBS_STD] < np.hypot(_LEAST_STD, rounding)).tolist()


def _input_names(spec: PolicySpec) -> list[str]:
    return [
        f"{key}{list(index) or ''}"
        for key, shape in spec.obs_shapes.items()
        for index in np.ndindex(shape)
    ]


def notes(policy: Policy) -> Iterator[str]:
    """Sentences for whoever will feed the model its inputs."""
    if policy.spec.obs_parts:
        parts = ", ".join(f"{key} {shape}" for key, shape in policy.spec.obs_parts)
        yield f"Its input is these, flattened and concatenated: {parts}."
    if size := policy.spec.carry_size:
        yield (
            f"It has memory: give `{CARRY_INPUT}` as {size} zeros at an episode's first step, and "
            f"then the last step's `{CARRY_OUTPUT}`."
        )
    if constants := constant_inputs(policy):
        listed = [f"{name} = {value:.6g}" for name, value in constants.items()]
        if len(listed) > _MOST_LISTED:
            listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED:,} more in the metadata"]
        yield f"These inputs never varied in training: {', '.join(listed)}."
        if _unfloored_inputs(policy):
            yield "Give exactly those values: a change of 0.001 can swamp the other inputs."
        else:
            yield "The policy has not learned to respond to them."


def _random_observations(policy: Policy) -> NDArray[np.float32]:
    """Observations spread like those of training. The first lies far beyond the clip."""
    mean = policy.arrays[OBS_MEAN]
    deviations = np.random.default_rng(0).normal(size=(_CHECKED_ROWS, mean.size))
    deviations[0] *= 10 * policy.spec.obs_clip
    obs = mean + policy.arrays[OBS_STD] * deviations
    return obs.astype(np.float32).reshape(-1, *policy.spec.obs_shape)


def check(model: bytes, policy: Policy) -> str:
    """Compares the model with the policy in JAX, and says how close they are in a sentence.

    Raises `RunFailed` if they disagree.
    """
    try:
        import onnxruntime
    except ImportError:
        return "It is unchecked: after `pip install onnxruntime`, an export checks itself."
    import jax

    spec = policy.spec
    obs = _random_observations(policy)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    step = jax.jit(policy.step)
    carry = policy.initial_carry(len(obs))
    feed = {INPUT: obs}
    if spec.carry_size:  # one that a step has filled
        carry = np.asarray(step(obs[::-1], carry)[1])
        feed[CARRY_INPUT] = carry
    actions, *carries = session.run(None, feed)
    expected_actions, expected_carry = step(obs, carry)
    gaps = abs(actions - np.asarray(expected_actions))
    if spec.choices:
        agrees = bool(np.count_nonzero(gaps) <= _MOST_TIES)
        verdict = f"makes JAX's choice on {np.sum(gaps == 0):,} of {_CHECKED_ROWS:,} observations"
    else:
        bound = np.abs([spec.action_low, spec.action_high]).max(0).reshape(spec.env_action_shape)
        agrees = bool((gaps <= _TOLERANCE * bound).all())
        verdict = f"differs from JAX by up to {gaps.max():.1e} on {_CHECKED_ROWS:,} observations"
    if carries and not np.allclose(carries[0], expected_carry, atol=_TOLERANCE):
        agrees = False
        verdict = "gives another carry than JAX"
    if not agrees:
        raise RunFailed(
            f"the ONNX model {verdict}, so it was not written. Try another --checkpoint."
        )
    return f"It {verdict}."
