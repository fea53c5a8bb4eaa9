"""SBX on a Gymnasium env, until it reaches a return. The clock stops while it is evaluated."""

import json
import sys
import time

import gymnasium
import numpy as np
import sbx
from flax import linen
from stable_baselines3.common.env_util import make_vec_env


class Over(Exception):
    pass


def score(model, envs, starts):
    obs = np.array([env.reset(seed=seed)[0] for env, seed in zip(envs, starts, strict=True)])
    going, total = set(range(len(envs))), 0.0
    while going:
        actions = model.predict(obs, deterministic=True)[0]
        for n in list(going):
            obs[n], reward, terminated, truncated, _ = envs[n].step(actions[n])
            total += reward
            going -= {n} if terminated or truncated else set()
    return total / len(envs)


def main(env, algo, envs, every, target, starts, commanded, patience, seed, **settings):
    network = settings.get("policy_kwargs", {})
    if "activation_fn" in network:
        network["activation_fn"] = getattr(linen, network["activation_fn"])
    vector, judges = make_vec_env(env, envs, seed), [gymnasium.make(env) for _ in starts]
    model = getattr(sbx, algo.upper())("MlpPolicy", vector, seed=seed, **settings)
    train, facts = model.train, {"paused": 0.0, "due": 0}

    def train_and_look(*args, **keywords):
        train(*args, **keywords)
        if model.num_timesteps < facts["due"]:
            return
        model.policy.actor_state.step.block_until_ready()
        stopped = time.time()
        facts["seconds"] = stopped - commanded - facts["paused"]
        facts.setdefault("start_up", facts["seconds"])
        facts["reached"] = bool(score(model, judges, starts) >= target)
        if facts["reached"] or facts["seconds"] - facts["start_up"] > patience:
            raise Over
        facts["due"] = model.num_timesteps + every
        facts["paused"] += time.time() - stopped

    model.train = train_and_look
    try:
        model.learn(10**9)
    except Over:
        print(json.dumps(facts | {"steps": model.num_timesteps}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
