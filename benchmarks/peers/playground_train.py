"""Playground's own PPO with its published config. After each round it hands over its policy.

It runs in Headrace's environment, from which it takes only the robot's model.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from brax.training import acting
from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from brax_train import policy_message, replicated

from headrace.envs import compat

with compat.patched():  # finds the robots' models in their wheels, where Playground would clone
    from mujoco_playground import registry, wrapper
    from mujoco_playground.config import locomotion_params


def send_policy(env_steps: int, make_policy: Callable[..., object], params: Any) -> None:
    """Prints the policy, and waits for a line on stdin."""
    paused_at = time.time()
    message = policy_message(params)
    message["mean"] = message["mean"]["state"]
    message["std"] = message["std"]["state"]
    print(json.dumps(message | {"env_steps": env_steps, "paused_at": paused_at}), flush=True)
    input()


def main(env: str, seed: int, overrides: dict[str, int]) -> None:
    jax.device_put_replicated = replicated
    acting.Evaluator = lambda *_, **__: None  # Brax would compile it even with `run_evals` off
    config = locomotion_params.brax_ppo_config(env, "jax").to_dict() | overrides
    # The same rounds between the same resets, but with a pause after each one.
    rounds = (config["num_evals"] - 1) * config["num_resets_per_eval"]
    config |= {"num_evals": rounds + 1, "num_resets_per_eval": 1}
    network_factory = partial(networks.make_ppo_networks, **config.pop("network_factory"))
    ppo.train(
        registry.load(env, config_overrides={"impl": "jax"}),
        network_factory=network_factory,
        wrap_env_fn=wrapper.wrap_for_brax_training,
        policy_params_fn=send_policy,
        run_evals=False,
        seed=seed,
        **config,
    )


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
