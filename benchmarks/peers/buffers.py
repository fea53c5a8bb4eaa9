"""Replay buffers in process. Each gets packed rows if it can take them, since that is faster.

A library's function fills its buffers, and returns calls that insert a chunk, sample a batch, and
sample a batch by priority and update those priorities.
"""

import json
import sys

import numpy as np
from turns import serve

RNG = np.random.default_rng(0)


def counting(rows, call):
    """Makes `call` an operation for `serve`, which says how many rows it moved."""

    def move():
        call()
        return rows

    return move


def cpprb(chunk, capacity, batch):
    import cpprb

    fields = {"row": {"shape": chunk.shape[1]}}
    priorities = RNG.random(batch, np.float32)
    uniform = cpprb.ReplayBuffer(capacity, fields)
    prioritised = cpprb.PrioritizedReplayBuffer(capacity, fields, alpha=0.6)
    for _ in range(capacity // len(chunk) + 1):
        uniform.add(row=chunk)
        prioritised.add(row=chunk)
    return (
        lambda: uniform.add(row=chunk),
        lambda: uniform.sample(batch),
        lambda: prioritised.update_priorities(prioritised.sample(batch)["indexes"], priorities),
    )


def flashbax(chunk, capacity, batch):
    import flashbax
    import jax

    chunk, priorities = jax.device_put((chunk, RNG.random(batch, np.float32)))
    uniform = flashbax.make_item_buffer(capacity, 1, batch, add_batches=True)
    prioritised = flashbax.make_prioritised_item_buffer(capacity, 1, batch, add_batches=True)
    add_uniform = jax.jit(uniform.add, donate_argnums=0)
    add_prioritised = jax.jit(prioritised.add, donate_argnums=0)
    sample_uniform = jax.jit(uniform.sample)
    sample_prioritised = jax.jit(prioritised.sample)
    set_priorities = jax.jit(prioritised.set_priorities, donate_argnums=0)
    uniform_state = uniform.init(chunk[0])
    prioritised_state = prioritised.init(chunk[0])
    for _ in range(capacity // len(chunk) + 1):
        uniform_state = add_uniform(uniform_state, chunk)
        prioritised_state = add_prioritised(prioritised_state, chunk)

    def new_key():
        return RNG.integers(2**32, size=2, dtype=np.uint32)

    def insert():
        nonlocal uniform_state
        uniform_state = jax.block_until_ready(add_uniform(uniform_state, chunk))

    def sample():
        jax.block_until_ready(sample_uniform(uniform_state, new_key()))

    def sample_and_update():
        nonlocal prioritised_state
        indices = jax.block_until_ready(sample_prioritised(prioritised_state, new_key())).indices
        prioritised_state = jax.block_until_ready(
            set_priorities(prioritised_state, indices, priorities)
        )

    return insert, sample, sample_and_update


def sb3(chunk, capacity, batch):
    from gymnasium.spaces import Box
    from stable_baselines3.common.buffers import ReplayBuffer

    obs, next_obs, action, rest = map(np.ascontiguousarray, np.split(chunk, [27, 54, 62], axis=1))
    reward = rest[:, 0].copy()
    done = rest[:, 1].copy()
    spaces = Box(-1, 1, (27,)), Box(-1, 1, (8,))
    buffer = ReplayBuffer(capacity, *spaces, "cpu", len(chunk), handle_timeout_termination=False)
    while not buffer.full:
        buffer.add(obs, next_obs, action, reward, done, [])
    return lambda: buffer.add(obs, next_obs, action, reward, done, []), lambda: buffer.sample(batch)


def main(library, width, capacity, chunk, batch, seconds):
    make = {"cpprb": cpprb, "flashbax": flashbax, "sb3": sb3}[library]
    calls = make(RNG.random((chunk, width), np.float32), capacity, batch)
    sizes = {"insert": chunk, "sample": batch, "prioritised": batch}
    work = zip(sizes.items(), calls, strict=False)  # SB3 has no priorities
    serve({name: counting(rows, call) for (name, rows), call in work}, seconds)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
