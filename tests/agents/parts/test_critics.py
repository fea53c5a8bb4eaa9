"""The distributional critic, and the scale of rewards."""

import jax
import numpy as np
import pytest

from headrace.agents.networks.mlp import Mlp
from headrace.agents.networks.network import Network
from headrace.agents.parts.critics import MAX_SCALED_REWARD, Critics, project, reward_scale
from headrace.agents.parts.moments import Moments
from tests.agents.helpers import KEY, constant

SUPPORT = np.float32([-6, -3, 0, 3, 6])  # for a discount of 0.5: 3 times a horizon of 2


def test_the_projection_equals_the_papers_triangle_formula():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(5), 50).astype(np.float32)
    returns = np.float32([*rng.uniform(-8, 8, (49, 5)), SUPPORT])  # some outside, some on atoms
    nearness = 1 - abs(returns.clip(-6, 6)[:, :, None] - SUPPORT) / 3
    expected = (probs[:, :, None] * nearness.clip(0, 1)).sum(1)
    projected = jax.jit(lambda *arrays: project(*arrays, SUPPORT))(probs, returns)
    np.testing.assert_allclose(projected, expected, atol=1e-6)


def test_the_target_and_the_loss_by_hand():
    network = Network(Mlp((8,), 5, "relu", "float32"), 2, 5, reflections=None)
    critics = Critics(network, atoms=5, discount=0.5, count=2)
    network = jax.eval_shape(critics.init, KEY)[0]
    x = np.zeros((2, 1), np.float32)

    def predicting(*probs):
        return constant(network, np.log(np.add(probs, 1e-12)))

    # Means of 3 and 1.5: the second one's whole distribution is used.
    pair = predicting(0, 0, 0, 1, 0), predicting(0, 0.5, 0, 0, 0.5)
    np.testing.assert_allclose(jax.jit(critics.value)(pair, x, x), 1.5, rtol=1e-6)
    target = jax.jit(critics.target)(pair, x, x, np.float32([1, 1]), np.float32([0.5, 0]))
    # Half the mass goes to -0.5 and half to 4; on termination all of it goes to 1.
    expected = np.array([[0, 1 / 12, 5 / 12, 1 / 3, 1 / 6], [0, 0, 2 / 3, 1 / 3, 0]])
    np.testing.assert_allclose(target, expected, atol=1e-6)

    probs = [0.1, 0.1, 0.2, 0.2, 0.4]  # a mean of 2.1
    losses, errors = jax.jit(critics.losses)((predicting(*probs),) * 2, x, x, target)
    assert losses.tolist() == pytest.approx(-expected @ np.log(probs), rel=1e-5)
    assert errors.tolist() == pytest.approx([2.1 - 1.75, 2.1 - 1], rel=1e-4)


@pytest.mark.parametrize(
    ("rewarded", "scale"), [(100, 6), (25, 3), (1, 6 / MAX_SCALED_REWARD), (0, 1e-4)]
)
def test_rewards_are_scaled_by_their_root_mean_square_unless_they_are_rare(rewarded, scale):
    abs_rewards = Moments.empty().add(jax.numpy.float32(6 * (np.arange(100) < rewarded)))
    assert reward_scale(abs_rewards) == pytest.approx(scale, rel=1e-4)
