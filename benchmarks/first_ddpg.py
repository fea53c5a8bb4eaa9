"""The DDPG loop that people write first, on Ant, beside `headrace train --algo ddpg`.

python benchmarks/first_ddpg.py

It has one env, a list for replay, and a batch that is put together row by row. Its env step, policy
and update are each jitted, and it has every core. Its networks are as wide as the preset's.
"""

import itertools
import random
import time
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from measures import spread
from pipeline import training

from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.tools.bench.timing import calls_per_second

BATCH, DISCOUNT, TAU, NOISE = 256, 0.99, 0.005, 0.1


def network(width: int, outputs: int) -> nn.Module:
    return nn.Sequential([nn.Dense(width), nn.relu, nn.Dense(width), nn.relu, nn.Dense(outputs)])


ENV = sources.load(Settings(env="ant"))
ACTOR, CRITIC, ADAM = network(64, ENV.action_size), network(128, 1), optax.adam(3e-4)
RESET, STEP = jax.jit(ENV.reset), jax.jit(ENV.step)


@jax.jit
def act(weights, obs):
    return jnp.tanh(ACTOR.apply(weights["actor"], obs))


def value(weights, obs, action):
    return CRITIC.apply(weights["critic"], jnp.hstack([obs, action]))[:, 0]


@jax.jit
def update(weights, targets, adam, obs, action, reward, done, next_obs):
    aim = reward + DISCOUNT * (1 - done) * value(targets, next_obs, act(targets, next_obs))

    def loss(learned):
        misfit = (value(learned, obs, action) - aim) ** 2
        return (misfit - value(weights, obs, act(learned, obs))).mean()

    moves, adam = ADAM.update(jax.grad(loss)(weights), adam)
    weights = optax.apply_updates(weights, moves)
    return weights, optax.incremental_update(weights, targets, TAU), adam


def loop(steps_an_update: int) -> Iterator[None]:
    """Yields after each update."""
    key, replay = jax.random.PRNGKey(0), []
    state = RESET(key)
    pair = np.zeros(len(state.obs) + ENV.action_size)
    weights = targets = {"actor": ACTOR.init(key, state.obs), "critic": CRITIC.init(key, pair)}
    adam = ADAM.init(weights)
    for step in itertools.count(1):
        noise = np.random.normal(0, NOISE, ENV.action_size)
        action = np.clip(np.asarray(act(weights, state.obs)) + noise, -1, 1).astype(np.float32)
        after = STEP(state, action)
        replay.append([*map(np.asarray, (state.obs, action, after.reward, after.done, after.obs))])
        state = RESET(jax.random.PRNGKey(step)) if after.done or step % 1000 == 0 else after
        if step >= BATCH and step % steps_an_update == 0:
            batch = map(np.stack, zip(*random.sample(replay, BATCH), strict=True))
            weights, targets, adam = update(weights, targets, adam, *batch)
            yield


def show(name: str, steps: list[float], samples: list[float]) -> None:
    print(f"| {name} | {spread(steps, ',.0f')} | {spread(samples, ',.0f')} |", flush=True)


def main() -> None:
    print("| | Env steps/s | Samples/s |\n" + "| --- " * 3 + "|")
    for every, name in ((1, "An update for each step"), (BATCH // 4, "4 samples an insert")):
        updates = loop(every)
        for _ in range(10):
            next(updates)
        rates = np.array([calls_per_second(updates.__next__, 3) for _ in range(3)])
        show(name, rates * every, rates * BATCH)
    with training("--algo=ddpg") as (_, lines):
        time.sleep(15)
        seen = lines()[1:]
    rates = ([line[f"{name}_per_second"] for line in seen] for name in ("env_steps", "samples"))
    show("Headrace's DDPG, 4 samples an insert", *rates)


if __name__ == "__main__":
    main()
