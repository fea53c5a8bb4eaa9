"""Seconds from the command to a return of 3,500 on Ant, beside Brax's own PPO and SAC.

python benchmarks/race_ant.py [--gpu] [SEED ...]

With --gpu, Headrace's learner is on the GPU, and all of Brax's PPO is.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peer
import races
import stock
from races import Finish

import headrace
from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.core import config
from headrace.envs import sources
from headrace.launch.machine import cores
from headrace.launch.processes import cpu_only, environment
from headrace.tools.simulator import prepare

TARGET = 3500

# `batch_size` counts trajectories for PPO. Brax is judged after each round.
ON_CPU: dict[str, dict[str, Any]] = {
    "ppo": {
        **{"activation": "swish", "rounds": 60, "steps_a_round": 32_768, "num_envs": 128},
        **{"unroll_length": 16, "batch_size": 16, "num_minibatches": 8, "num_updates_per_batch": 4},
        **{"learning_rate": 1e-3, "discounting": 0.97, "entropy_cost": 1e-3},
        **{"reward_scaling": 0.1, "max_grad_norm": 1.0},
        "networks": {"policy_hidden_layer_sizes": [64, 64], "value_hidden_layer_sizes": [64, 64]},
    },
    "sac": {
        **{"activation": "relu", "rounds": 40, "steps_a_round": 32_768, "num_envs": 256},
        **{"batch_size": 256, "grad_updates_per_step": 8, "learning_rate": 2e-3},
        **{"discounting": 0.97, "tau": 0.03, "reward_scaling": 30},
        **{"min_replay_size": 4096, "max_replay_size": 100_000},
        "networks": {"hidden_layer_sizes": [128, 128]},
    },
}
ON_GPU: dict[str, dict[str, Any]] = {  # as in Brax's own training notebook
    "ppo": {
        **{"activation": "swish", "rounds": 200, "steps_a_round": 655_360, "num_envs": 4096},
        **{"unroll_length": 5, "batch_size": 2048, "num_minibatches": 32},
        **{"num_updates_per_batch": 4, "learning_rate": 3e-4, "discounting": 0.97},
        **{"entropy_cost": 1e-2, "reward_scaling": 10, "networks": {}},
    },
}
_ACTIVATIONS = {"relu": partial(np.maximum, 0), "swish": lambda x: x * (1 + np.tanh(x / 2)) / 2}


class BraxDesign(NamedTuple):
    """Stands in for a `Design`, so that Headrace's evaluator can play Brax's policy."""

    activation: str

    def act(self, arrays: dict[str, Any], obs: dict[str, Any]) -> np.ndarray:
        x = (np.asarray(obs["state"]) - arrays["mean"]) / arrays["std"]
        for n, (kernel, bias) in enumerate(arrays["layers"]):
            x = (_ACTIVATIONS[self.activation](x) if n else x) @ kernel + bias
        return np.tanh(x[:, : x.shape[1] // 2])


class BraxPolicy(NamedTuple):
    design: BraxDesign
    arrays: dict[str, Any]

    @classmethod
    def of(cls, message: dict[str, Any], activation: str) -> "BraxPolicy":
        arrays: dict[str, Any] = {name: np.float32(message[name]) for name in ("mean", "std")}
        layers = [(np.float32(x["kernel"]), np.float32(x["bias"])) for x in message["layers"]]
        return cls(BraxDesign(activation), arrays | {"layers": layers})

    def __call__(self, obs: Any) -> np.ndarray:
        return self.design.act(self.arrays, {"state": obs})


def judge(seed: int) -> Evaluator:
    """The one that a run with this seed has, so both sides play from the same starts."""
    settings = sources.locate(config.resolve({"env": "ant", "seed": seed}))
    return Evaluator(settings, partial(collector_for, *prepare(settings), settings.eval_episodes))


def brax(algo: str, settings: dict[str, Any], seed: int, gpu: bool) -> tuple[Finish, BraxPolicy]:
    """Its clock stops while it is judged. On a CPU it has one XLA device for each core."""
    name, evaluator = "brax-gpu" if gpu else "brax", judge(seed)
    variables = {} if gpu else {"XLA_FLAGS": f"--xla_force_host_platform_device_count={cores()}"}
    peer.python(name)
    seconds, resumed, times = 0.0, time.monotonic(), []
    chosen = settings | {"algo": algo, "seed": seed}
    with peer.running(name, "brax_train.py", chosen, **variables) as conversation:
        for message in conversation:
            times.append(seconds := seconds + time.monotonic() - resumed)
            policy = BraxPolicy.of(message, settings["activation"])
            evaluator.submit(message["round"], policy)
            while evaluator.step():
                pass
            if reached := evaluator.status()["result"][1].returns.mean() >= TARGET:
                break
            resumed = time.monotonic()
            conversation.go_on()
    start_up = times[1] - np.median(np.diff(times[1:]))  # its first round holds its compile
    steps = message["round"] * settings["steps_a_round"]
    return Finish(seconds, start_up, steps, bool(reached)), policy


def main(seeds: list[int], gpu: bool) -> None:
    with environment(cpu_only(threads=1)):  # for this process alone
        import jax

        jax.devices()
    finishes: dict[str, list[Finish]] = defaultdict(list)
    policies: dict[str, list[Any]] = defaultdict(list)
    for seed in seeds:
        flags = "--env=ant", "--algo=ppo", f"--seed={seed}", f"--device={'gpu' if gpu else 'cpu'}"
        with tempfile.TemporaryDirectory() as folder:
            for label in ("Headrace PPO, nothing cached", "Headrace PPO, cached"):
                out = Path(folder, label)
                finishes[label].append(
                    races.headrace(out, Path(folder), TARGET, "wall_seconds", *flags)
                )
                policies[label].append(headrace.load_policy(out))
        for algo, settings in (ON_GPU if gpu else ON_CPU).items():
            finish, policy = brax(algo, settings, seed, gpu)
            finishes[f"Brax {algo.upper()}"].append(finish)
            policies[f"Brax {algo.upper()}"].append(policy)
        print(f"seed {seed}:", {name: runs[-1] for name, runs in finishes.items()}, flush=True)
    races.show(finishes)
    cold, warm, *theirs = (races.median(runs, "seconds") for runs in finishes.values())
    best = min(theirs)
    print(f"\n{best / cold:.1f}x sooner with nothing cached, {best / warm:.1f}x cached", flush=True)
    for name, found in policies.items():
        returns = (f"{stock.play('ant', policy).mean_return:,.0f}" for policy in found)
        print(f"{name}, in stock Brax:", ", ".join(returns), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--gpu", action="store_true")
    main(**vars(parser.parse_args()))
