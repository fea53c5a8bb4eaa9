"""`headrace export`: a saved policy in ONNX, from raw observations to the env's actions."""

import json
from collections.abc import Callable, Iterator
from importlib.metadata import version

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, NodeProto, TensorProto, checker, helper, numpy_helper

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.policies.layers import DENSE
from headrace.policies.policy import OBS_MEAN, OBS_STD, Policy, PolicySpec

INPUT = "obs"
OUTPUT = "action"

# Both versions are old enough for the runtimes that robots carry.
_OPSET = 13
_IR_VERSION = 7

_CHECKED_ROWS = 1000
_TOLERANCE = 1e-4  # of an action's bound: far above rounding, and far below a wrong graph
_MOST_TIES = 2  # rounding may break a tie between two choices either way
_LEAST_STD = 1e-4  # the spread of a constant input, in a policy that has no floor on it
_ROUNDING = 1e-6  # and what float32 adds to it, as a share of the input's magnitude
_MOST_LISTED = 20


class GraphBuilder:
    """Collects the nodes and constants of an ONNX graph. Values are referred to by name."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, value: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        """Adds a node, and returns the name of its output."""
        name = f"{operator.lower()}_{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name


# An entry for each of `policies.layers.OPERATIONS`, called as `entry(graph, x, *weights)`.
ONNX_LAYERS: dict[str, Callable[..., str]] = {
    DENSE: lambda graph, x, kernel, bias: graph.node("Gemm", x, kernel, bias),
    "relu": lambda graph, x: graph.node("Relu", x),
    "tanh": lambda graph, x: graph.node("Tanh", x),
}


def _add_normaliser(graph: GraphBuilder, policy: Policy, obs: str) -> str:
    x = graph.node("Flatten", obs)
    x = graph.node("Sub", x, graph.constant(OBS_MEAN, policy.arrays[OBS_MEAN]))
    x = graph.node("Div", x, graph.constant(OBS_STD, policy.arrays[OBS_STD]))
    least = graph.constant("obs_min", np.float32(-policy.spec.obs_clip))
    most = graph.constant("obs_max", np.float32(policy.spec.obs_clip))
    return graph.node("Clip", x, least, most)


def _add_network(graph: GraphBuilder, policy: Policy, x: str) -> str:
    for layer in policy.spec.layers:
        weights = [graph.constant(name, policy.arrays[name]) for name in layer.weights]
        x = ONNX_LAYERS[layer.operation](graph, x, *weights)
    return x


def _add_choice(graph: GraphBuilder, spec: PolicySpec, logits: str) -> str:
    index = graph.node("ArgMax", logits, axis=1, keepdims=0)
    return graph.node("Add", index, graph.constant("first_choice", np.int64(spec.action_low[0])))


def _add_continuous_action(graph: GraphBuilder, spec: PolicySpec, outputs: str) -> str:
    low, high = np.array([spec.action_low, spec.action_high], np.float32)
    x = graph.node("Tanh", outputs)
    x = graph.node("Mul", x, graph.constant("action_scale", (high - low) / 2))
    x = graph.node("Add", x, graph.constant("action_centre", (high + low) / 2))
    # Rounding can carry a scaled action past its bound.
    x = graph.node("Max", x, graph.constant("action_low", low))
    x = graph.node("Min", x, graph.constant("action_high", high))
    if spec.action_shape is None:
        return x
    shape = np.array([-1, *spec.action_shape], np.int64)
    return graph.node("Reshape", x, graph.constant("action_shape", shape))


def _policy_graph(policy: Policy) -> GraphProto:
    spec = policy.spec
    graph = GraphBuilder()
    outputs = _add_network(graph, policy, _add_normaliser(graph, policy, INPUT))
    if spec.choices:
        _add_choice(graph, spec, outputs)
        action = helper.make_tensor_value_info(OUTPUT, TensorProto.INT64, ["batch"])
    else:
        _add_continuous_action(graph, spec, outputs)
        shape = spec.env_action_shape
        action = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", *shape])
    graph.nodes[-1].output[0] = OUTPUT
    obs = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", *spec.obs_shape])
    return helper.make_graph(graph.nodes, "policy", [obs], [action], graph.constants)


def to_onnx(checkpoint: Checkpoint, settings: Settings) -> bytes:
    """The checkpoint's policy as an ONNX file, whose metadata says what it was trained on."""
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
        "env": settings.env,
        "backend": settings.backend,
        "algo": settings.algo,
        "env_args": settings.env_args or {},
        "env_steps": checkpoint.env_steps,
    }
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
    gaps = abs(session.run(None, {INPUT: obs})[0] - np.asarray(jax.jit(policy)(obs)))
    if spec.choices:
        agrees = np.count_nonzero(gaps) <= _MOST_TIES
        verdict = f"makes JAX's choice on {np.sum(gaps == 0):,} of {_CHECKED_ROWS:,} observations"
    else:
        bound = np.abs([spec.action_low, spec.action_high]).max(0).reshape(spec.env_action_shape)
        agrees = (gaps <= _TOLERANCE * bound).all()
        verdict = f"differs from JAX by up to {gaps.max():.1e} on {_CHECKED_ROWS:,} observations"
    if not agrees:
        raise RunFailed(
            f"the ONNX model {verdict}, so it was not written. Try another --checkpoint."
        )
    return f"It {verdict}."
