"""A network is written once, in flax: NumPy, lanes, checkpoints and ONNX all follow it."""

from types import SimpleNamespace

import flax.linen as nn
import jax
import numpy as np
import onnxruntime
import pytest

import headrace
from headrace.actors.lane_collector import LaneCollector
from headrace.agents.networks.inputs import Inputs
from headrace.agents.networks.mlp import Activation, Mlp
from headrace.agents.networks.policy_network import PolicyNetwork
from headrace.agents.networks.tracing import FLAX_LAYERS, FlaxLayer, trace_network
from headrace.agents.parts.moments import Moments
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.core.specs import RowFormat
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.policies.exploring import deterministic
from headrace.policies.layers import OPERATIONS, Operation
from headrace.tools import export
from tests import saved
from tests.actors.on_lanes import Calm, built

OBS_SHAPE = (2, 9)
OBS_SIZE = 18
ACTIONS = Calm.action_size
OBS = np.random.default_rng(0).normal(size=(20, *OBS_SHAPE)).astype(np.float32)
MOMENTS = Moments(np.full(OBS_SIZE, 0.25, "f"), np.full(OBS_SIZE, 0.25, "f"), np.float32(1))
OBS_CLIP = 1.5


class Normed(nn.Module):
    """A network with a LayerNorm and an activation that Headrace has no entries for."""

    @nn.compact
    def __call__(self, x):
        for width in (21, 12):
            x = nn.Dense(width)(x)
            x = nn.LayerNorm()(x)
            x = Activation("swish")(x)
        return nn.Dense(ACTIONS)(x)


def layer_norm(x, scale, bias):
    xp = x.__array_namespace__()
    centred = x - x.sum(1, keepdims=True) / x.shape[1]
    variance = (centred**2).sum(1, keepdims=True) / x.shape[1]
    return centred * xp.exp(xp.log(variance + 1e-6) / -2) * scale + bias


def swish(x):
    return x * (1 + x.__array_namespace__().tanh(x / 2)) / 2


def onnx_layer_norm(graph, x, scale, bias):
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, axes=[1]))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), axes=[1])
    epsilon = graph.constant(f"{scale}_epsilon", np.float32(1e-6))
    std = graph.node("Sqrt", graph.node("Add", variance, epsilon))
    return graph.node("Add", graph.node("Mul", graph.node("Div", centred, std), scale), bias)


def onnx_swish(graph, x):
    return graph.node("Mul", x, graph.node("Sigmoid", x))


@pytest.fixture(scope="module")
def new_entries():
    """All that `Normed` needs added to the tables. Lanes trace NumPy's entries."""
    with pytest.MonkeyPatch.context() as patch:
        flax_entry = FlaxLayer(lambda module: "layer_norm", ("scale", "bias"))
        patch.setitem(FLAX_LAYERS, nn.LayerNorm, flax_entry)
        patch.setitem(OPERATIONS, "layer_norm", Operation(layer_norm, ("norm_scale", "norm_bias")))
        patch.setitem(export.ONNX_LAYERS, "layer_norm", onnx_layer_norm)
        patch.setitem(OPERATIONS, "swish", Operation(swish, elementwise=True))
        patch.setitem(export.ONNX_LAYERS, "swish", onnx_swish)
        yield


@pytest.fixture(
    scope="module",
    params=[Mlp((21, 12), ACTIONS, "relu", "float32"), Mlp((9,), 6, "tanh", "float32"), Normed()],
    ids=["relu", "tanh with spare outputs", "new layers"],
)
def network(request, new_entries):
    """A policy derived from a flax module with random weights, and the module's own actions."""
    module = request.param
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, np.zeros(2, np.uint32), np.zeros((1, OBS_SIZE), "f"))
    variables = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f"), shapes)

    @jax.jit
    def flax_actions(obs):
        seen = ((obs.reshape(-1, OBS_SIZE) - MOMENTS.mean) / MOMENTS.std).clip(-OBS_CLIP, OBS_CLIP)
        return nn.tanh(module.apply(variables, seen)[:, :ACTIONS])

    task, _ = built(Calm, 100)
    derived = PolicyNetwork(module, Inputs(Settings(), task.spec), OBS_CLIP)
    return SimpleNamespace(policy=derived.policy(variables, MOMENTS), flax_actions=flax_actions)


def assert_acts_as_flax(network, obs, actions):
    expected = network.flax_actions(obs)
    assert expected.std() > 0.1
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_a_saved_and_loaded_policy_acts_as_flax(network, tmp_path):
    loaded = headrace.load_policy(saved.run(tmp_path / "run", network.policy, env="gone.py:Env"))
    assert_acts_as_flax(network, OBS, loaded(OBS))


def test_the_native_loop_acts_as_flax(network):
    task, build = built(Calm, 100)
    envs = LaneEnvs(build, task.spec, 2)
    collector = LaneCollector(envs, deterministic(network.policy.spec), RowFormat())
    collector.restart(np.random.default_rng(0))
    chunk = collector.collect(network.policy.arrays, 10)
    obs = chunk.obs["state"].reshape(OBS.shape)
    assert_acts_as_flax(network, obs, chunk.action.reshape(-1, ACTIONS))


def test_the_onnx_model_acts_as_flax(network):
    model = export.to_onnx(Checkpoint(network.policy, 0, 0), Settings())
    (actions,) = onnxruntime.InferenceSession(model).run(None, {export.INPUT: OBS})
    assert_acts_as_flax(network, OBS, actions)


def test_every_operation_can_be_exported():
    assert export.ONNX_LAYERS.keys() == OPERATIONS.keys()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: nn.Dense(2)(nn.relu(nn.Dense(3)(x))), "Dense_0 does not take the outputs"),
        (lambda x: x + nn.Dense(3)(x), "Written computes something that is not a layer"),
        (lambda x: nn.RMSNorm()(x), "RMSNorm computes something that is not a layer"),
        (lambda x: nn.Dense(2, use_bias=False)(x), r"has the parameters \['kernel'\]"),
        (lambda x: Activation("gelu")(x), "cannot run the layer 'gelu'"),
    ],
    ids=["a bare function", "a residual", "an unknown module", "other weights", "no operation"],
)
def test_a_module_that_is_not_a_list_of_known_layers_is_refused(body, message):
    class Written(nn.Module):
        @nn.compact
        def __call__(self, x):
            return body(x)

    with pytest.raises(ValueError, match=message):
        trace_network(Written(), 3)
