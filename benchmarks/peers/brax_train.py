"""Brax's own PPO or SAC on Ant. Where it would evaluate, it hands over its policy and waits."""

import json
import sys
from functools import partial
from typing import Any

import jax
import numpy as np
from brax import envs
from brax.training import acting
from brax.training.agents.ppo import networks as ppo_networks
from brax.training.agents.ppo import train as ppo
from brax.training.agents.sac import networks as sac_networks
from brax.training.agents.sac import train as sac
from flax import linen


def replicated(tree, devices):
    """`jax.device_put_replicated`, which Brax calls and JAX has removed."""
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "d"), jax.P("d"))
    return jax.tree.map(lambda x: jax.device_put(np.stack([x] * len(devices)), sharding), tree)


def policy_message(params: tuple[Any, ...]) -> dict[str, Any]:
    """The observation statistics and the policy's layers, as lists."""
    moments, policy = jax.tree.map(lambda x: np.asarray(x).tolist(), params[:2])
    layers = [policy["params"][f"hidden_{i}"] for i in range(len(policy["params"]))]
    return {"mean": moments.mean, "std": moments.std, "layers": layers}


class PolicySender:
    """Replaces Brax's evaluator. It prints the policy, and waits for a line on stdin."""

    def __init__(self, *_, **__):
        pass

    def run_evaluation(self, params, training_metrics):
        print(json.dumps(policy_message(params)), flush=True)
        input()
        return {}


def main(algo, activation, networks, rounds, steps_per_round, **settings):
    jax.device_put_replicated = replicated
    acting.Evaluator = PolicySender
    train, factory = {
        "ppo": (ppo.train, ppo_networks.make_ppo_networks),
        "sac": (sac.train, sac_networks.make_sac_networks),
    }[algo]
    train(
        envs.get_environment("ant", backend="positional"),
        num_timesteps=rounds * steps_per_round,
        num_evals=rounds + 1,
        episode_length=1000,
        normalize_observations=True,
        network_factory=partial(factory, activation=getattr(linen, activation), **networks),
        **settings,
    )


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
