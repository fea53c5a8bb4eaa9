"""Seconds from the command to a return of 3,500 on Ant, beside Brax's own PPO and SAC.

python benchmarks/race_ant.py [--gpu] [SEED ...]

With --gpu, Headrace's learner is on the GPU, and all of Brax's PPO is.
"""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from common import peer, races
from common.races import CACHED, COLD, RaceResult
from headrace.actors.collectors import SteppingCollector
from headrace.actors.evaluator import Evaluator
from headrace.agents.tracing.traced import Traced
from headrace.config import loader
from headrace.envs import sources
from headrace.envs.loading import open_envs
from headrace.policies.graph import Arrays
from headrace.policies.mlp_graph import OBS, OUTPUTS
from headrace.policies.policy import OBS_MEAN, OBS_STD, Policy, PolicySpec
from headrace.system.machine import cores
from headrace.system.processes import cpu_only, environment
from headrace.tools.simulator import prepare

TARGET = 3500

BraxSettings = dict[str, Any]  # the arguments of peers/brax_train.py

# `batch_size` counts trajectories for PPO. Brax is evaluated after each round.
ON_CPU: dict[str, BraxSettings] = {
    "ppo": {
        "activation": "swish",
        "rounds": 60,
        "steps_per_round": 32_768,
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
        "steps_per_round": 32_768,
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
ON_GPU: dict[str, BraxSettings] = {  # as in Brax's own training notebook
    "ppo": {
        "activation": "swish",
        "rounds": 200,
        "steps_per_round": 655_360,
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


def read_policy(message: peer.Message, activation: str) -> Policy:
    """The policy that peers/brax_train.py has sent, in the form that Headrace's evaluator plays."""
    layers = [{name: np.float32(x) for name, x in layer.items()} for layer in message["layers"]]
    obs_size = len(message["mean"])
    action_size = len(layers[-1]["bias"]) // 2  # the other outputs are spreads

    def network(layers: list[Arrays], inputs: Arrays) -> Arrays:
        x = inputs[OBS]
        for layer in layers[:-1]:
            x = getattr(jax.nn, activation)(x @ layer["kernel"] + layer["bias"])
        return {OUTPUTS: (x @ layers[-1]["kernel"] + layers[-1]["bias"])[:, :action_size]}

    traced = Traced(network, layers, {OBS: obs_size})
    arrays = {OBS_MEAN: message["mean"], OBS_STD: message["std"], **traced.arrays(layers)}
    bounds = (-1.0,) * action_size, (1.0,) * action_size
    spec = PolicySpec(
        "state", (obs_size,), math.inf, (), "", "tanh", *bounds, None, graph=traced.graph
    )
    return Policy(spec, {name: np.array(x, np.float32) for name, x in arrays.items()})


def make_evaluator(seed: int) -> Evaluator:
    """The evaluator of a run with this seed, so that both sides play from the same starts."""
    settings = sources.locate(loader.resolve({"env": "ant", "seed": seed}))
    task, engine = prepare(settings)
    count = settings.eval_episodes
    envs = open_envs(task, engine, count)
    return Evaluator(settings, partial(SteppingCollector, envs, task.spec, count))


def mean_return(evaluator: Evaluator, ticket: int, policy: Policy) -> float:
    evaluator.submit(ticket, policy)
    while evaluator.step():
        pass
    evaluation = evaluator.status().evaluation
    assert evaluation is not None
    return float(evaluation.returns.mean())


def brax_rounds(
    settings: BraxSettings, gpu: bool, cache: Path | None = None
) -> Generator[tuple[float, Policy], None, None]:
    """Brax's seconds and policy at its start and after each round. Its clock stops in between.

    On a CPU it has an XLA device for each core, as far as they divide its batches.
    """
    name = "brax-gpu" if gpu else "brax"
    variables = races.jax_cache(cache) if cache else {}
    if not gpu:
        variables["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={math.gcd(cores(), 16)}"
    peer.install(name)  # before the clock starts
    seconds = 0.0
    resumed = time.monotonic()
    with peer.running(name, "brax_train.py", settings, **variables) as connection:
        for message in connection:
            seconds += time.monotonic() - resumed
            yield seconds, read_policy(message, settings["activation"])
            resumed = time.monotonic()
            connection.resume()


def start_up_seconds(times: list[float]) -> float:
    """The time to the end of the first round, which holds the compile, less a usual round."""
    return times[1] - float(np.median(np.diff(times[1:])))


def race_brax(settings: BraxSettings, gpu: bool) -> RaceResult:
    evaluator = make_evaluator(settings["seed"])
    times = []
    reached = False
    with closing(brax_rounds(settings, gpu)) as rounds:
        for seconds, policy in rounds:
            times.append(seconds)
            reached = mean_return(evaluator, len(times), policy) >= TARGET
            if reached:
                break
    steps = (len(times) - 1) * settings["steps_per_round"]
    return RaceResult(times[-1], start_up_seconds(times), steps, reached)


def cached_start_up_seconds(settings: BraxSettings, gpu: bool) -> float:
    """Brax's start-up with JAX's compilation cache, which a first short run fills."""
    with tempfile.TemporaryDirectory() as folder:
        for count in (2, 3):
            with closing(brax_rounds(settings, gpu, Path(folder))) as rounds:
                times = [seconds for seconds, _ in islice(rounds, count)]
    return start_up_seconds(times)


def main(seeds: list[int], gpu: bool) -> None:
    with environment(cpu_only(threads=1)):  # for this process alone
        import jax

        jax.devices()
    tuned = ON_GPU if gpu else ON_CPU
    contenders = {algo: settings | {"algo": algo} for algo, settings in tuned.items()}
    start_ups = {algo: cached_start_up_seconds(contenders[algo], gpu) for algo in contenders}
    device = "gpu" if gpu else "cpu"
    results: races.Results = defaultdict(list)
    for seed in seeds:
        flags = "--algo=ppo", f"--seed={seed}", f"--device={device}"
        for state, result in races.race_headrace("ant", TARGET, "wall_seconds", *flags).items():
            results[f"Headrace PPO, {state}"].append(result)
        for algo, settings in contenders.items():
            cold = race_brax(settings | {"seed": seed}, gpu)
            start_up = start_ups[algo]
            cached = cold._replace(seconds=start_up + cold.training, start_up=start_up)
            results[f"Brax {algo.upper()}, {COLD}"].append(cold)
            results[f"Brax {algo.upper()}, {CACHED}"].append(cached)
        print(f"seed {seed}:", {name: runs[-1] for name, runs in results.items()}, flush=True)
    races.print_results(results)
    races.print_ratios(results, "seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--gpu", action="store_true")
    main(**vars(parser.parse_args()))
