"""The DDPG loop that people write first, on Ant, beside `headrace train --algo ddpg`.

python benchmarks/first_ddpg.py

It has one env, a list for replay, and a batch that is put together row by row. Its env step, policy
and update are each jitted, and it has every core. Its networks are as wide as the preset's.
"""

import itertools
import random
import time
from collections.abc import Collection, Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from common.runs import live_run
from common.tables import print_header, print_row, spread
from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.tools.bench.timing import calls_per_second

BATCH = 256
DISCOUNT = 0.99
TAU = 0.005
NOISE = 0.1
EPISODE_LENGTH = 1000
ACTION_SIZE = 8  # Ant's


def network(width: int, outputs: int) -> nn.Module:
    return nn.Sequential([nn.Dense(width), nn.relu, nn.Dense(width), nn.relu, nn.Dense(outputs)])


ACTOR = network(64, ACTION_SIZE)
CRITIC = network(128, 1)
ADAM = optax.adam(3e-4)


@jax.jit
def act(params, obs):
    return jnp.tanh(ACTOR.apply(params["actor"], obs))


def q_value(params, obs, action):
    return CRITIC.apply(params["critic"], jnp.hstack([obs, action]))[:, 0]


@jax.jit
def update(params, target_params, adam_state, obs, action, reward, done, next_obs):
    next_q = q_value(target_params, next_obs, act(target_params, next_obs))
    target_q = reward + DISCOUNT * (1 - done) * next_q

    def loss(learned):
        critic_loss = (q_value(learned, obs, action) - target_q) ** 2
        actor_loss = -q_value(params, obs, act(learned, obs))
        return (critic_loss + actor_loss).mean()

    updates, adam_state = ADAM.update(jax.grad(loss)(params), adam_state)
    new_params = optax.apply_updates(params, updates)
    return new_params, optax.incremental_update(new_params, target_params, TAU), adam_state


def training_loop(reset, step, steps_per_update: int) -> Iterator[None]:
    """Trains without end on an env's jitted `reset` and `step`, and yields after each update."""
    key = jax.random.PRNGKey(0)
    state = reset(key)
    critic_input = np.zeros(len(state.obs) + ACTION_SIZE)
    params = {"actor": ACTOR.init(key, state.obs), "critic": CRITIC.init(key, critic_input)}
    target_params = params
    adam_state = ADAM.init(params)
    replay = []
    for count in itertools.count(1):
        noise = np.random.normal(0, NOISE, ACTION_SIZE)
        action = np.clip(np.asarray(act(params, state.obs)) + noise, -1, 1).astype(np.float32)
        after = step(state, action)
        transition = state.obs, action, after.reward, after.done, after.obs
        replay.append([np.asarray(part) for part in transition])
        has_ended = after.done or count % EPISODE_LENGTH == 0
        state = reset(jax.random.PRNGKey(count)) if has_ended else after
        if count >= BATCH and count % steps_per_update == 0:
            batch = map(np.stack, zip(*random.sample(replay, BATCH), strict=True))
            params, target_params, adam_state = update(params, target_params, adam_state, *batch)
            yield


def print_rates(name: str, steps: Collection[float], samples: Collection[float]) -> None:
    print_row(name, spread(steps, ",.0f"), spread(samples, ",.0f"))


def main() -> None:
    env = sources.load(Settings(env="ant"))
    reset = jax.jit(env.reset)
    step = jax.jit(env.step)
    print_header("", "Env steps/s", "Samples/s")
    cases = {"An update for each step": 1, "4 samples an insert": BATCH // 4}
    for name, steps_per_update in cases.items():
        updates = training_loop(reset, step, steps_per_update)
        for _ in range(10):
            next(updates)
        rates = np.array([calls_per_second(updates.__next__, 3) for _ in range(3)])
        print_rates(name, rates * steps_per_update, rates * BATCH)
    with live_run("ant", "--algo=ddpg") as run:
        time.sleep(15)
        lines = run.lines()[1:]
    steps = [line["env_steps_per_second"] for line in lines]
    samples = [line["samples_per_second"] for line in lines]
    print_rates("Headrace's DDPG, 4 samples an insert", steps, samples)


if __name__ == "__main__":
    main()
