"""Replay buffers in process. Each gets packed rows if it can take them, since that is faster."""

import json
import sys

import numpy as np
from turns import serve

RNG = np.random.default_rng(0)


def counting(rows, call):
    def move():
        call()
        return rows

    return move


def cpprb(chunk, capacity, batch):
    import cpprb

    fields, priorities = {"row": {"shape": chunk.shape[1]}}, RNG.random(batch, np.float32)
    uniform = cpprb.ReplayBuffer(capacity, fields)
    ranked = cpprb.PrioritizedReplayBuffer(capacity, fields, alpha=0.6)
    for _ in range(capacity // len(chunk) + 1):
        uniform.add(row=chunk)
        ranked.add(row=chunk)
    return (
        lambda: uniform.add(row=chunk),
        lambda: uniform.sample(batch),
        lambda: ranked.update_priorities(ranked.sample(batch)["indexes"], priorities),
    )


def flashbax(chunk, capacity, batch):
    import flashbax
    import jax

    chunk, priorities = jax.device_put((chunk, RNG.random(batch, np.float32)))
    uniform = flashbax.make_item_buffer(capacity, 1, batch, add_batches=True)
    ranked = flashbax.make_prioritised_item_buffer(capacity, 1, batch, add_batches=True)
    adds = [jax.jit(each.add, donate_argnums=0) for each in (uniform, ranked)]
    states = [each.init(chunk[0]) for each in (uniform, ranked)]
    for _ in range(capacity // len(chunk) + 1):
        states = [add(state, chunk) for add, state in zip(adds, states, strict=True)]
    draws = [jax.jit(each.sample) for each in (uniform, ranked)]
    update = jax.jit(ranked.set_priorities, donate_argnums=0)

    def draw(n):
        return draws[n](states[n], RNG.integers(2**32, size=2, dtype=np.uint32))

    def insert():
        states[0] = jax.block_until_ready(adds[0](states[0], chunk))

    def prioritised():
        indices = jax.block_until_ready(draw(1)).indices
        states[1] = jax.block_until_ready(update(states[1], indices, priorities))

    return insert, lambda: jax.block_until_ready(draw(0)), prioritised


def sb3(chunk, capacity, batch):
    from gymnasium.spaces import Box
    from stable_baselines3.common.buffers import ReplayBuffer

    obs, next_obs, action, rest = map(np.ascontiguousarray, np.split(chunk, [27, 54, 62], axis=1))
    reward, done = rest[:, 0].copy(), rest[:, 1].copy()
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
