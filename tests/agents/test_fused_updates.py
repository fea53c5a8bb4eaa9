"""An algorithm's update on fused passes is its plain update."""

import jax
import numpy as np
import pytest

from headrace.agents import Supplied, make_agent
from headrace.agents.sac import Sac
from headrace.fused.mlp import FusedMlp
from tests.agents.helpers import KEY, SPEC, initial_state, make_batch, shaken, small


class Counted(FusedMlp):
    calls = 0

    def __call__(self, *arguments):
        self.calls += 1
        return super().__call__(*arguments)


class GradientPenalty(Sac):
    def critic_loss(self, critics, state, batch, key):
        loss, metrics = super().critic_loss(critics, state, batch, key)
        obs = self.normalise(state, batch).obs
        slope = jax.grad(lambda action: self.q_value(critics, obs, action).sum())(batch["action"])
        return loss + (slope**2).mean(), metrics


class ForwardMode(Sac):
    def policy_loss(self, policy, state, batch, key):
        loss, metrics = super().policy_loss(policy, state, batch, key)
        obs = self.normalise(state, batch).obs
        _, change = jax.jvp(lambda x: self.policy_outputs(policy, x), (obs,), (obs,))
        return loss + (change**2).mean(), metrics


def updated(agent):
    state = shaken(initial_state(agent))
    batch = make_batch(200)
    if agent.reads == "trajectories":
        batch |= {"draw": batch["action"], "log_prob": -batch["reward"], "valid": np.ones(200, "f")}
        state, batch = jax.jit(agent.prepare)(state, {name: x[None] for name, x in batch.items()})
    state, _, metrics = jax.jit(agent.update)(state, batch, KEY, 0.0)
    return state.optimiser, metrics  # Adam's first moments are the gradients, scaled


@pytest.mark.parametrize(
    ("algo", "algorithm"),
    [("sac", None), ("td3", None), ("ppo", None), ("sac", GradientPenalty), ("sac", ForwardMode)],
)
def test_the_gradients_and_metrics_are_the_plain_ones(algo, algorithm):
    settings = small(algo=algo, critic_atoms=11)
    runner = Counted(2)
    fused = updated(make_agent(settings, SPEC, Supplied(algorithm, mlp_runner=runner)))
    plain = updated(make_agent(settings, SPEC, Supplied(algorithm)))
    assert runner.calls
    for ours, theirs in zip(jax.tree.leaves(fused), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())
