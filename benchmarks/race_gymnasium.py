"""Seconds to -200 on Pendulum and 475 on CartPole, beside SBX at its defaults and tuned.

python benchmarks/race_gymnasium.py [SEED ...]
"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import peer
import races
from races import STATES, Finish

from headrace.core import seeds
from headrace.core.roles import EVALUATOR

EPISODES = 10
PATIENCE = 60  # seconds, after which a peer is given up
FAR_BEHIND = 20  # seconds: settings that take this long on the first seed get no other

_SMALL = {"net_arch": [64, 64], "activation_fn": "tanh"}
RACES: dict[tuple[str, str, float], dict[str, dict[str, Any]]] = {
    ("Pendulum-v1", "sac", -200): {
        "SAC, defaults": {"algo": "sac", "envs": 1, "every": 250},
        "SAC, tuned": {
            "algo": "sac",
            "envs": 16,
            "every": 250,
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
        "PPO, defaults": {"algo": "ppo", "envs": 1, "every": 1},
        "PPO, tuned": {
            "algo": "ppo",
            "envs": 32,
            "every": 1,
            "n_steps": 64,
            "batch_size": 256,
            "learning_rate": 2e-3,
            "gamma": 0.9,
            "policy_kwargs": _SMALL,
        },
    },
    ("CartPole-v1", "ppo", 475): {
        "PPO, defaults": {"algo": "ppo", "envs": 1, "every": 1},
        "PPO, tuned": {
            "algo": "ppo",
            "envs": 32,
            "every": 1,
            "n_steps": 32,
            "batch_size": 256,
            "learning_rate": 4e-3,
            "n_epochs": 4,
            "gamma": 0.98,
            "gae_lambda": 0.9,
            "policy_kwargs": _SMALL,
        },
    },
}
CONTENDERS = {"Pendulum-v1": ["SAC, tuned"], "CartPole-v1": ["PPO, tuned"]}  # run cached too


def sbx(env: str, target: float, seed: int, settings: dict[str, Any], cache: Path) -> Finish:
    """It is judged from the starts that Headrace's evaluator takes for this seed."""
    rng = seeds.stream(seed, 0, EVALUATOR)
    starts = [int(rng.integers(2**32)) for _ in range(EPISODES)]
    peer.python("sbx")
    race = {"env": env, "target": target, "starts": starts, "seed": seed, "patience": PATIENCE}
    race["commanded"] = time.time()
    facts = peer.ask("sbx", "sbx_train.py", settings | race, **races.jax_cache(cache))
    return Finish(*(facts[name] for name in Finish._fields))


def main(chosen: list[int]) -> None:
    for (env, algo, target), entries in RACES.items():
        finishes: dict[str, list[Finish]] = defaultdict(list)
        for seed in chosen:
            flags = f"--env=gymnasium:{env}", f"--algo={algo}", f"--seed={seed}", "--eval-every=1"
            for state, finish in races.headrace(target, "eval_wall_seconds", *flags).items():
                finishes[f"Headrace {algo.upper()}, {state}"].append(finish)
            with tempfile.TemporaryDirectory() as folder:
                for label, settings in entries.items():
                    for state in STATES if label in CONTENDERS[env] else STATES[:1]:
                        runs = finishes[f"SBX {label}, {state}"]
                        if not runs or runs[0].training < FAR_BEHIND:
                            runs.append(sbx(env, target, seed, settings, Path(folder, label)))
        print(f"\n{env}, to {target}\n")
        races.show(finishes)
        races.show_ratios(finishes, "training", "seconds")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [1, 2, 3])
