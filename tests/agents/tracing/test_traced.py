"""A network is written once, in flax: NumPy, JAX, lanes, checkpoints and ONNX all follow it."""

from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import headrace
from headrace.actors import lane_operations
from headrace.actors.collectors import SteppingCollector
from headrace.actors.lane_collector import LaneCollector, collector_on_lanes
from headrace.agents import Supplied, make_agent
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.policies import graph
from headrace.policies.exploring import deterministic
from headrace.tools import export, onnx_graph
from tests import saved
from tests.actors.on_lanes import Calm, built

ACTIONS = Calm.action_size
OBS = np.random.default_rng(0).normal(size=(20, 2, 9)).astype(np.float32)


def residual(module, x):
    x = nn.Dense(24)(x)
    for activation in (nn.elu, nn.gelu, nn.silu):
        x = x + nn.Dense(24)(activation(nn.LayerNorm()(x)))
    return nn.RMSNorm()(x)


def activations(module, x):
    functions = nn.selu, nn.leaky_relu, nn.softplus, nn.sigmoid, nn.hard_swish, jnp.sign
    parts = [function(x) for function in functions]
    parts += [nn.gelu(x, approximate=False), jnp.sin(x), jnp.cos(x), abs(x) ** 1.5, x**3 / 9]
    return jnp.concatenate([*parts, nn.softmax(x), jnp.ceil(x / 3), (x > 0) & (x < 1)], axis=1)


def tiny_values(module, x):
    gates = nn.sigmoid(x - 20)
    near_zero = jnp.log1p(x * 1e-7) * 1e7, jnp.expm1(x * 1e-7) * 1e7
    return jnp.concatenate(
        [gates / gates.sum(1, keepdims=True), jnp.log(gates) + 20, *near_zero], 1
    )


def convolution(module, x):
    x = nn.relu(nn.Conv(4, (3,), strides=2)(x.reshape(-1, 9, 2)))
    pooled = nn.max_pool(x, (2,), strides=(2,)), nn.avg_pool(x, (2,), padding="SAME")
    return jnp.concatenate(pooled, axis=1).reshape(len(x), -1)


def attention(module, x):
    tokens = nn.Dense(8)(x.reshape(-1, 3, 6)) + module.param("places", nn.zeros_init(), (3, 8))
    return nn.MultiHeadDotProductAttention(num_heads=2)(tokens).mean(1)


def history(module, x):
    return nn.RNN(nn.GRUCell(5))(x.reshape(-1, 3, 6))[:, -1]


def moving(module, x):
    learned = jnp.broadcast_to(module.param("token", nn.zeros_init(), (2,)), (len(x), 2))
    picked = x[:, np.array([5, 1, 1])], x[:, ::-3], jnp.pad(x[:, :2], ((0, 0), (1, 2)))
    extremes = x.min(1, keepdims=True), x.argmax(1, keepdims=True) / 9, x.cumsum(1) / 4
    return jnp.concatenate([learned, *picked, *extremes, x.at[:, 3].get()[:, None]], axis=1)


def normalised_weights(module, x):
    kernel = module.param("kernel", nn.zeros_init(), (7, 18))
    return jnp.einsum("oi,bi->bo", kernel / jnp.linalg.norm(kernel, axis=1, keepdims=True), x)


def sorting(module, x):
    return jnp.sort(nn.Dense(6)(x), axis=1)


def factory_of(body):
    class Written(nn.Module):
        outputs: int

        @nn.compact
        def __call__(self, x):
            return nn.Dense(self.outputs)(body(self, x))

    return Written


def derive(body):
    """The policy of a flax module with random weights, and the module's own actions."""
    factory = factory_of(body)
    task, _ = built(Calm, 100)
    agent = make_agent(Settings(), task.spec, Supplied(policy_network=factory))
    rng = np.random.default_rng(1)
    state = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f"), agent.abstract_state)
    size = agent.algorithm.obs_size
    moments = state.obs_moments._replace(
        mean=np.full(size, 0.25, "f"), variance=np.full(size, 4, "f")
    )
    params = jax.device_get(agent.params(state._replace(obs_moments=moments)))

    @jax.jit
    def flax_actions(obs):
        seen = (obs.reshape(len(obs), -1) - 0.25) / 2
        return nn.tanh(factory(2 * ACTIONS).apply(state.learned["policy"], seen)[:, :ACTIONS])

    return SimpleNamespace(policy=agent.policy(params), flax_actions=flax_actions)


GRAPHS = [
    residual,
    activations,
    tiny_values,
    convolution,
    attention,
    history,
    moving,
    normalised_weights,
]


@pytest.fixture(scope="module", params=[*GRAPHS, sorting], ids=lambda body: body.__name__)
def network(request):
    derived = derive(request.param)
    derived.is_graph = request.param in GRAPHS
    return derived


def assert_acts_as_flax(network, obs, actions):
    expected = network.flax_actions(obs)
    assert expected.std(0).max() > 0.005
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_a_saved_and_loaded_policy_acts_as_flax_in_numpy_and_in_jax(network, tmp_path):
    loaded = headrace.load_policy(saved.run(tmp_path / "run", network.policy, env="gone.py:Env"))
    assert loaded.spec == network.policy.spec
    assert_acts_as_flax(network, OBS, loaded(OBS))
    assert_acts_as_flax(network, OBS, jax.jit(loaded)(OBS))


def test_an_actor_acts_as_flax_in_a_native_loop_if_it_can(network):
    task, build = built(Calm, 100)
    collector = collector_on_lanes(
        LaneEnvs(build, task.spec, 2), deterministic(network.policy.spec)
    )
    assert type(collector) is (LaneCollector if network.is_graph else SteppingCollector)
    collector.restart(np.random.default_rng(0))
    chunk = collector.collect(network.policy.arrays, 10)
    obs = chunk.obs["state"].reshape(OBS.shape)
    assert_acts_as_flax(network, obs, chunk.action.reshape(-1, ACTIONS))


def test_the_onnx_model_acts_as_flax_or_the_operation_is_named_with_its_line(network):
    checkpoint = Checkpoint(network.policy, 0, 0)
    if not network.is_graph:
        line = sorting.__code__.co_firstlineno + 1
        with pytest.raises(headrace.BadInput, match=rf"uses sort, at .*test_traced.py:{line}\."):
            export.to_onnx(checkpoint, Settings())
        return
    session = onnxruntime.InferenceSession(export.to_onnx(checkpoint, Settings()))
    assert_acts_as_flax(network, OBS, session.run(None, {export.INPUT: OBS})[0])


def test_what_depends_on_the_weights_alone_is_computed_once():
    operations = [node.operation for node in derive(normalised_weights).policy.spec.network.nodes]
    assert operations == ["dense", "dense"]


def test_every_operation_runs_on_lanes_and_in_onnx():
    assert onnx_graph.ONNX_OPERATIONS.keys() == graph.OPERATIONS.keys()
    assert lane_operations.ELEMENTWISE.keys() == graph.ELEMENTWISE
    others = graph.OPERATIONS.keys() - graph.ELEMENTWISE
    assert others == {*lane_operations.REDUCTIONS, "dense", "take", "concat"}
