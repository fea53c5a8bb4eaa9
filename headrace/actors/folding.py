"""From chunks of steps to packed rows: n-step transitions, or whole trajectories."""

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk, each_array
from headrace.core.specs import RowLayout
from headrace.envs.outcome import ended


class Folder:
    """Each step starts one row. Its window ends early with the episode, or before a bad step.

    The last `n - 1` steps of a chunk wait for the next one, so no window is cut by a chunk's end.
    """

    def __init__(self, layout: RowLayout, n: int, discount: float) -> None:
        self._layout, self._n, self._discount = layout, n, discount
        self._tail: Chunk | None = None

    def fold(self, chunk: Chunk, version: int = 0) -> NDArray[np.float32]:
        if self._tail is not None:
            chunk = each_array(lambda *parts: np.concatenate(parts), self._tail, chunk)
        outcome, over = chunk.outcome, ended(chunk.outcome)
        starts, envs = max(len(over) - self._n + 1, 0), np.arange(over.shape[1])
        self._tail = each_array(lambda x: x[starts:], chunk) if self._n > 1 else None

        rewards = np.where(outcome.bad, 0, outcome.reward)
        reward = np.zeros((starts, len(envs)), np.float32)
        length = np.zeros(reward.shape, np.intp)
        going = np.ones(reward.shape, bool)
        for k in range(self._n):
            going &= ~outcome.bad[k : k + starts]
            reward += going * (self._discount**k * rewards[k : k + starts])
            length += going
            going &= ~over[k : k + starts]

        last = (np.arange(starts)[:, None] + length - 1, envs)
        columns = {
            **{f"obs/{key}": x[:starts] for key, x in chunk.obs.items()},
            **{f"next_obs/{key}": x[last] for key, x in chunk.next_obs.items()},
            **{name: x[:starts] for name, x in chunk.extras.items()},
            "action": chunk.action[:starts],
            "reward": reward,
            "discount": self._discount**length * ~outcome.terminated[last],
            "truncated": ~going & ~outcome.terminated[last],
        }
        rows = self._layout.pack(columns, reward.shape).reshape(-1, self._layout.width)
        return rows if length.all() else rows[length.ravel() > 0]


class Packer:
    """Keeps a chunk whole, as [T, N, width] rows that name the weights that collected them."""

    def __init__(self, layout: RowLayout, discount: float) -> None:
        self._layout, self._discount = layout, discount

    def fold(self, chunk: Chunk, version: int) -> NDArray[np.float32]:
        outcome = chunk.outcome
        columns = {
            **{f"obs/{key}": x for key, x in chunk.obs.items()},
            **{f"next_obs/{key}": x for key, x in chunk.next_obs.items()},
            **chunk.extras,
            "action": chunk.action,
            "reward": outcome.reward,
            "discount": self._discount * ~outcome.terminated,
            "truncated": outcome.truncated,
            "version": version,
            "valid": 1,
        }
        rows = self._layout.pack(columns, outcome.reward.shape)
        rows[outcome.bad] = 0
        return rows
