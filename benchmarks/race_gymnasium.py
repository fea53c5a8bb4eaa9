"""Seconds to -200 on Pendulum and 475 on CartPole, beside SBX at its defaults and tuned.

python benchmarks/race_gymnasium.py [SEED ...]
"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from common import peer, races
from common.races import CACHE_STATES, COLD, RaceResult
from headrace.core import seeds
from headrace.core.roles import EVALUATOR

EPISODES = 10
PATIENCE = 60  # seconds, after which a peer is given up
FAR_BEHIND = 20  # seconds: settings that take this long on the first seed get no other

SbxSettings = dict[str, Any]  # the arguments of peers/sbx_train.py


class Race(NamedTuple):
    """An env, the return to reach in it, and who takes part."""

    env: str
    target: float
    headrace_algo: str
    fastest_peer: str  # the one that is also run with a warm cache
    peers: dict[str, SbxSettings]


_SMALL = {"net_arch": [64, 64], "activation_fn": "tanh"}
PENDULUM = Race(
    env="Pendulum-v1",
    target=-200,
    headrace_algo="sac",
    fastest_peer="SAC, tuned",
    peers={
        "SAC, defaults": {"algo": "sac", "envs": 1, "eval_every": 250},
        "SAC, tuned": {
            "algo": "sac",
            "envs": 16,
            "eval_every": 250,
            "train_freq": 8,
            "gradient_steps": 16,
            "learning_starts": 1000,
            "learning_rate": 6e-3,
            "gamma": 0.98,
            "tau": 0.05,
            "batch_size": 128,
            "n_steps": 3,
            "ent_coef": "auto_0.1",
            "policy_kwargs": {"net_arch": [64, 64]},
        },
        "PPO, defaults": {"algo": "ppo", "envs": 1, "eval_every": 1},
        "PPO, tuned": {
            "algo": "ppo",
            "envs": 32,
            "eval_every": 1,
            "n_steps": 64,
            "batch_size": 256,
            "learning_rate": 2e-3,
            "gamma": 0.9,
            "policy_kwargs": _SMALL,
        },
    },
)
CARTPOLE = Race(
    env="CartPole-v1",
    target=475,
    headrace_algo="ppo",
    fastest_peer="PPO, tuned",
    peers={
        "PPO, defaults": {"algo": "ppo", "envs": 1, "eval_every": 1},
        "PPO, tuned": {
            "algo": "ppo",
            "envs": 32,
            "eval_every": 1,
            "n_steps": 32,
            "batch_size": 256,
            "learning_rate": 4e-3,
            "n_epochs": 4,
            "gamma": 0.98,
            "gae_lambda": 0.9,
            "policy_kwargs": _SMALL,
        },
    },
)


def race_sbx(race: Race, seed: int, settings: SbxSettings, cache: Path) -> RaceResult:
    """Trains SBX, and evaluates it from the starts that Headrace's evaluator has for this seed."""
    rng = seeds.stream(seed, 0, EVALUATOR)
    peer.install("sbx")  # before the clock starts
    rules = {
        "env": race.env,
        "target": race.target,
        "eval_seeds": [int(rng.integers(2**32)) for _ in range(EPISODES)],
        "seed": seed,
        "patience": PATIENCE,
        "started": time.time(),
    }
    answer = peer.ask("sbx", "sbx_train.py", settings | rules, **races.jax_cache(cache))
    return RaceResult(**answer)


def run_seed(race: Race, seed: int, results: races.Results) -> None:
    """Adds each contender's results for one seed."""
    flags = f"--algo={race.headrace_algo}", f"--seed={seed}", "--eval-every=1"
    ours = races.race_headrace(f"gymnasium:{race.env}", race.target, "eval_wall_seconds", *flags)
    for state, result in ours.items():
        results[f"Headrace {race.headrace_algo.upper()}, {state}"].append(result)
    with tempfile.TemporaryDirectory() as caches:
        for label, settings in race.peers.items():
            states = CACHE_STATES if label == race.fastest_peer else (COLD,)
            for state in states:
                runs = results[f"SBX {label}, {state}"]
                if not runs or runs[0].training < FAR_BEHIND:
                    runs.append(race_sbx(race, seed, settings, Path(caches, label)))


def main(run_seeds: list[int]) -> None:
    for race in (PENDULUM, CARTPOLE):
        results: races.Results = defaultdict(list)
        for seed in run_seeds:
            run_seed(race, seed, results)
        print(f"\n{race.env}, to {race.target}\n")
        races.print_results(results)
        races.print_ratios(results, "training")
        races.print_ratios(results, "seconds")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [1, 2, 3])
