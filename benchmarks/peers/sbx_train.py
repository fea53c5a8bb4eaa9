"""SBX on a Gymnasium env, until it reaches a return. The clock stops while it is evaluated."""

import json
import sys
import time

import gymnasium
import numpy as np
import sbx
from flax import linen
from stable_baselines3.common.env_util import make_vec_env


class RaceOver(Exception):
    """Ends SBX's training loop from inside."""


def mean_return(model, envs, seeds):
    """Plays one deterministic episode in each env."""
    obs = np.array([env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)])
    playing = set(range(len(envs)))
    total = 0.0
    while playing:
        actions, _ = model.predict(obs, deterministic=True)
        for n in list(playing):
            obs[n], reward, terminated, truncated, _ = envs[n].step(actions[n])
            total += reward
            if terminated or truncated:
                playing.remove(n)
    return total / len(envs)


def main(env, algo, envs, eval_every, target, eval_seeds, started, patience, seed, **settings):
    """`started` is the command's `time.time()`. It gives up after training for `patience` s."""
    network = settings.get("policy_kwargs", {})
    if "activation_fn" in network:
        network["activation_fn"] = getattr(linen, network["activation_fn"])
    training_envs = make_vec_env(env, envs, seed)
    eval_envs = [gymnasium.make(env) for _ in eval_seeds]
    model = getattr(sbx, algo.upper())("MlpPolicy", training_envs, seed=seed, **settings)
    train = model.train
    result = {}  # the fields of a `RaceResult`
    paused_seconds = 0.0
    next_evaluation = 0

    def train_and_evaluate(*args, **keywords):
        nonlocal paused_seconds, next_evaluation
        train(*args, **keywords)
        if model.num_timesteps < next_evaluation:
            return
        model.policy.actor_state.step.block_until_ready()
        stopped = time.time()
        result["seconds"] = stopped - started - paused_seconds
        result.setdefault("start_up", result["seconds"])
        result["steps"] = model.num_timesteps
        result["reached"] = bool(mean_return(model, eval_envs, eval_seeds) >= target)
        if result["reached"] or result["seconds"] - result["start_up"] > patience:
            raise RaceOver
        next_evaluation = model.num_timesteps + eval_every
        paused_seconds += time.time() - stopped

    model.train = train_and_evaluate
    try:
        model.learn(10**9)
    except RaceOver:
        print(json.dumps(result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
