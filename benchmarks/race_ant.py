"""Seconds from the command to a return of 3,500 on Ant, beside Brax's own PPO and SAC.

python benchmarks/race_ant.py [--gpu] [SEED ...]

With --gpu, Headrace's learner is on the GPU, and all of Brax's PPO is.
"""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peer
import races
from races import STATES, Finish

from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.config import loader
from headrace.envs import sources
from headrace.system.machine import cores
from headrace.system.processes import cpu_only, environment
from headrace.tools.simulator import prepare

TARGET = 3500

# `batch_size` counts trajectories for PPO. Brax is judged after each round.
ON_CPU: dict[str, dict[str, Any]] = {
    "ppo": {
        "activation": "swish",
        "rounds": 60,
        "steps_a_round": 32_768,
        "num_envs": 128,
        "unroll_length": 16,
        "batch_size": 16,
        "num_minibatches": 8,
        "num_updates_per_batch": 4,
        "learning_rate": 1e-3,
        "discounting": 0.97,
        "entropy_cost": 1e-3,
        "reward_scaling": 0.1,
        "max_grad_norm": 1.0,
        "networks": {"policy_hidden_layer_sizes": [64, 64], "value_hidden_layer_sizes": [64, 64]},
    },
    "sac": {
        "activation": "relu",
        "rounds": 40,
        "steps_a_round": 32_768,
        "num_envs": 256,
        "batch_size": 256,
        "grad_updates_per_step": 8,
        "learning_rate": 2e-3,
        "discounting": 0.97,
        "tau": 0.03,
        "reward_scaling": 30,
        "min_replay_size": 4096,
        "max_replay_size": 100_000,
        "networks": {"hidden_layer_sizes": [128, 128]},
    },
}
ON_GPU: dict[str, dict[str, Any]] = {  # as in Brax's own training notebook
    "ppo": {
        "activation": "swish",
        "rounds": 200,
        "steps_a_round": 655_360,
        "num_envs": 4096,
        "unroll_length": 5,
        "batch_size": 2048,
        "num_minibatches": 32,
        "num_updates_per_batch": 4,
        "learning_rate": 3e-4,
        "discounting": 0.97,
        "entropy_cost": 1e-2,
        "reward_scaling": 10,
        "networks": {},
    },
}
_ACTIVATIONS = {"relu": partial(np.maximum, 0), "swish": lambda x: x * (1 + np.tanh(x / 2)) / 2}


class BraxDesign(NamedTuple):
    """Stands in for a `PolicySpec`, so that Headrace's evaluator can play Brax's policy."""

    activation: str

    def act(self, arrays: dict[str, Any], obs: dict[str, Any]) -> np.ndarray:
        x = (np.asarray(obs["state"]) - arrays["mean"]) / arrays["std"]
        for n, (kernel, bias) in enumerate(arrays["layers"]):
            x = (_ACTIVATIONS[self.activation](x) if n else x) @ kernel + bias
        return np.tanh(x[:, : x.shape[1] // 2])


class BraxPolicy(NamedTuple):
    policy_spec: BraxDesign
    arrays: dict[str, Any]

    @classmethod
    def of(cls, message: dict[str, Any], activation: str) -> "BraxPolicy":
        arrays: dict[str, Any] = {name: np.float32(message[name]) for name in ("mean", "std")}
        layers = [(np.float32(x["kernel"]), np.float32(x["bias"])) for x in message["layers"]]
        return cls(BraxDesign(activation), arrays | {"layers": layers})


def judge(seed: int) -> Evaluator:
    """The one that a run with this seed has, so both sides play from the same starts."""
    settings = sources.locate(loader.resolve({"env": "ant", "seed": seed}))
    return Evaluator(settings, partial(collector_for, *prepare(settings), settings.eval_episodes))


def rounds(
    settings: dict[str, Any], gpu: bool, cache: Path | None = None
) -> Iterator[tuple[float, BraxPolicy]]:
    """Brax's seconds and policy at its start and after each round. Its clock stops in between.

    On a CPU it has an XLA device for each core, as far as they divide its batches.
    """
    name, devices = "brax-gpu" if gpu else "brax", math.gcd(cores(), 16)
    variables = {} if gpu else {"XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}"}
    variables |= races.jax_cache(cache) if cache else {}
    peer.python(name)
    seconds, resumed = 0.0, time.monotonic()
    with peer.running(name, "brax_train.py", settings, **variables) as conversation:
        for message in conversation:
            seconds += time.monotonic() - resumed
            yield seconds, BraxPolicy.of(message, settings["activation"])
            resumed = time.monotonic()
            conversation.go_on()


def start_up(times: list[float]) -> float:
    """The first round holds the compile."""
    return times[1] - float(np.median(np.diff(times[1:])))


def brax(settings: dict[str, Any], gpu: bool) -> Finish:
    evaluator, times = judge(settings["seed"]), []
    with closing(rounds(settings, gpu)) as going:
        for seconds, policy in going:
            times.append(seconds)
            evaluator.submit(len(times), policy)
            while evaluator.step():
                pass
            if reached := evaluator.status().evaluation.returns.mean() >= TARGET:
                break
    steps = (len(times) - 1) * settings["steps_a_round"]
    return Finish(times[-1], start_up(times), steps, bool(reached))


def cached_start_up(settings: dict[str, Any], gpu: bool) -> float:
    """With JAX's compilation cache, which a first short run fills."""
    with tempfile.TemporaryDirectory() as folder:
        for count in (2, 3):
            with closing(rounds(settings, gpu, Path(folder))) as going:
                times = [seconds for seconds, _ in islice(going, count)]
    return start_up(times)


def main(seeds: list[int], gpu: bool) -> None:
    with environment(cpu_only(threads=1)):  # for this process alone
        import jax

        jax.devices()
    finishes: dict[str, list[Finish]] = defaultdict(list)
    entries = {algo: own | {"algo": algo} for algo, own in (ON_GPU if gpu else ON_CPU).items()}
    warm = {algo: cached_start_up(settings, gpu) for algo, settings in entries.items()}
    for seed in seeds:
        flags = "--env=ant", "--algo=ppo", f"--seed={seed}", f"--device={'gpu' if gpu else 'cpu'}"
        for state, finish in races.headrace(TARGET, "wall_seconds", *flags).items():
            finishes[f"Headrace PPO, {state}"].append(finish)
        for algo, settings in entries.items():
            cold = brax(settings | {"seed": seed}, gpu)
            cached = cold._replace(seconds=warm[algo] + cold.training, start_up=warm[algo])
            for state, finish in zip(STATES, (cold, cached), strict=True):
                finishes[f"Brax {algo.upper()}, {state}"].append(finish)
        print(f"seed {seed}:", {name: runs[-1] for name, runs in finishes.items()}, flush=True)
    races.show(finishes)
    races.show_ratios(finishes, "seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--gpu", action="store_true")
    main(**vars(parser.parse_args()))
