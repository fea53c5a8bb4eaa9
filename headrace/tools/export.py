"""`headrace export`: a saved policy in ONNX, from raw observations to the env's actions."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.policies.policy import Policy

INPUT, OUTPUT = "obs", "action"
_OPSET, _IR_VERSION = 13, 7  # old enough for the runtimes that robots carry
_CHECKED_ROWS = 1000
_TOLERANCE = 1e-4  # of an action's bound: far above rounding, and far below a wrong graph
_MOST_TIES = 2  # rounding may break a tie between two choices either way


class _Chain:
    """Operations that each take the result of the one before, and then constants."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def then(self, operation: str, attributes: Any = None, /, **constants: Any) -> None:
        source = self.nodes[-1].output[0] if self.nodes else INPUT
        name = f"{operation.lower()}_{len(self.nodes)}"
        self.constants += [numpy_helper.from_array(np.asarray(x), n) for n, x in constants.items()]
        node = helper.make_node(operation, [source, *constants], [name], name, **attributes or {})
        self.nodes.append(node)


def _graph(policy: Policy) -> Any:
    policy_spec, arrays, chain = policy.spec, policy.arrays, _Chain()
    chain.then("Flatten")
    chain.then("Sub", obs_mean=arrays["obs_mean"])
    chain.then("Div", obs_std=arrays["obs_std"])
    chain.then(
        "Clip", obs_min=np.float32(-policy_spec.obs_clip), obs_max=np.float32(policy_spec.obs_clip)
    )
    for n in range(len(policy_spec.hidden_layers) + 1):
        if n:
            chain.then("Tanh" if policy_spec.activation == "tanh" else "Relu")
        chain.then("Gemm", **{name: arrays[name] for name in (f"kernel_{n}", f"bias_{n}")})
    if policy_spec.choices:
        chain.then("ArgMax", {"axis": 1, "keepdims": 0})
        chain.then("Add", first_choice=np.int64(policy_spec.action_low[0]))
        action = helper.make_tensor_value_info(OUTPUT, TensorProto.INT64, ["batch"])
    else:
        low, high = np.array([policy_spec.action_low, policy_spec.action_high], np.float32)
        chain.then("Tanh")
        chain.then("Mul", action_scale=(high - low) / 2)
        chain.then("Add", action_centre=(high + low) / 2)
        chain.then("Max", action_low=low)  # rounding can carry a scaled action past its bound
        chain.then("Min", action_high=high)
        action = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", len(low)])
    chain.nodes[-1].output[0] = OUTPUT
    obs = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", *policy_spec.obs_shape])
    return helper.make_graph(chain.nodes, "policy", [obs], [action], chain.constants)


def to_onnx(candidate: Checkpoint, settings: Settings) -> bytes:
    model = helper.make_model(
        _graph(candidate.policy),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="headrace",
        producer_version=version("headrace"),
    )
    of_design = ("obs_key", "obs_shape", "action_low", "action_high", "control_period")
    facts = {
        **{name: getattr(candidate.policy.spec, name) for name in of_design},
        **{name: getattr(settings, name) for name in ("env", "backend", "algo")},
        "env_args": settings.env_args or {},
        "env_steps": candidate.env_steps,
    }
    helper.set_model_props(model, {name: json.dumps(x, default=str) for name, x in facts.items()})
    checker.check_model(model, full_check=True)
    return model.SerializeToString()


def check(model: bytes, policy: Policy) -> str:
    """A sentence on how near the model is to the policy in JAX. Raises if they disagree."""
    try:
        import onnxruntime
    except ImportError:
        return "It is unchecked: after `pip install onnxruntime`, an export checks itself."
    import jax

    policy_spec, mean, std = policy.spec, policy.arrays["obs_mean"], policy.arrays["obs_std"]
    draws = np.random.default_rng(0).normal(size=(_CHECKED_ROWS, mean.size))
    draws[0] *= 10 * policy_spec.obs_clip
    obs = (mean + std * draws).astype(np.float32).reshape(-1, *policy_spec.obs_shape)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    gaps = abs(session.run(None, {INPUT: obs})[0] - np.asarray(jax.jit(policy)(obs)))
    if policy_spec.choices:
        agrees = np.count_nonzero(gaps) <= _MOST_TIES
        finding = f"makes JAX's choice on {np.sum(gaps == 0):,} of {_CHECKED_ROWS:,} observations"
    else:
        bound = np.abs([policy_spec.action_low, policy_spec.action_high]).max(0)
        agrees = (gaps <= _TOLERANCE * bound).all()
        finding = f"differs from JAX by up to {gaps.max():.1e} on {_CHECKED_ROWS:,} observations"
    if not agrees:
        raise RunFailed(
            f"the ONNX model {finding}, so it was not written. Try another --checkpoint."
        )
    return f"It {finding}."
