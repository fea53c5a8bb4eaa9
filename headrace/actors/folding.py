"""From chunks of steps to packed rows: n-step transitions, or whole trajectories."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk
from headrace.core.specs import RowLayout
from headrace.envs.outcome import ended


def _step_rows(layout: RowLayout, chunk: Chunk, spare: int = 0) -> NDArray[np.float32]:
    """[spare + T, N, width] rows, of which the last T hold the observations, actions and extras.

    They are the chunk's own rows, if it has such.
    """
    (steps, envs), packed = chunk.outcome.reward.shape, chunk.packed
    if packed is not None and packed.layout == layout and len(packed.rows) >= spare + steps:
        return packed.rows[len(packed.rows) - spare - steps :]
    given = {
        **{f"obs/{key}": x for key, x in chunk.obs.items()},
        **{f"next_obs/{key}": x for key, x in chunk.next_obs.items()},
        **chunk.extras,
        "action": chunk.action,
    }
    rows = np.empty((spare + steps, envs, layout.width), np.float32)
    for name, column in layout.unpack(rows[spare:]).items():
        if name in given:
            column[...] = given[name]
    return rows


class _Steps(NamedTuple):
    """What folding needs of consecutive steps. Every array is [T, N, ...]."""

    rows: NDArray[np.float32]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    bad: NDArray[np.bool_]
    ended: NDArray[np.bool_]


class Folder:
    """Each step starts one row. Its window ends early with the episode, or before a bad step.

    The last `n - 1` steps of a chunk wait for the next one, so no window is cut by a chunk's end.
    """

    def __init__(self, layout: RowLayout, n: int, discount: float) -> None:
        self._layout = layout
        self._n = n
        self._powers = (discount ** np.arange(n + 1)).astype(np.float32)
        self._tail: _Steps | None = None
        # The fields of `next_obs` lie side by side, and the action follows them.
        offsets = layout.offsets
        first = min(start for name, start in offsets.items() if name.startswith("next_obs/"))
        self._next_obs = slice(first, offsets["action"])

    def fold(self, chunk: Chunk, version: int = 0) -> NDArray[np.float32]:
        """It works in place on the chunk's rows, if the chunk has any."""
        steps = self._after_tail(chunk)
        starts = max(len(steps.rows) - self._n + 1, 0)
        self._tail = _Steps._make(x[starts:].copy() for x in steps)

        rows = steps.rows[:starts]
        reward = np.zeros(rows.shape[:2], np.float32)
        length = np.zeros(reward.shape, np.intp)
        terminated = np.zeros(reward.shape, bool)
        going = np.ones(reward.shape, bool)
        for k in range(self._n):
            kth = slice(k, k + starts)
            going &= ~steps.bad[kth]
            reward += going * (self._powers[k] * steps.reward[kth])
            length += going
            terminated |= going & steps.terminated[kth]
            going &= ~steps.ended[kth]

        self._move_next_obs(steps.rows, length)
        columns = self._layout.unpack(rows)
        columns["reward"][...] = reward
        columns["discount"][...] = self._powers[length] * ~terminated
        columns["truncated"][...] = ~going & ~terminated
        return rows.reshape(-1, self._layout.width) if length.all() else rows[length > 0]

    def _after_tail(self, chunk: Chunk) -> _Steps:
        """The steps that have been waiting, and then the chunk's."""
        outcome, tail = chunk.outcome, self._tail
        reward = np.where(outcome.bad, 0, outcome.reward)
        rest = reward, outcome.terminated, outcome.bad, ended(outcome)
        if tail is None:
            return _Steps(_step_rows(self._layout, chunk), *rest)
        rows = _step_rows(self._layout, chunk, spare=len(tail.rows))
        rows[: len(tail.rows)] = tail.rows
        joined = [np.concatenate(parts) for parts in zip(tail[1:], rest, strict=True)]
        return _Steps(rows, *joined)

    def _move_next_obs(self, rows: NDArray[np.float32], length: NDArray[np.intp]) -> None:
        """Give each row the next observation of the last step of its window."""
        if self._n == 1:
            return
        next_obs = rows[..., self._next_obs]
        step, env = np.nonzero(length < self._n)
        of_short_windows = next_obs[step + length[step, env] - 1, env]
        for t in range(len(length)):  # all at once, NumPy would copy them aside first
            next_obs[t] = next_obs[t + self._n - 1]
        next_obs[step, env] = of_short_windows


class Packer:
    """Keeps a chunk whole, as [T, N, width] rows that name the weights that collected them."""

    def __init__(self, layout: RowLayout, discount: float) -> None:
        self._layout, self._discount = layout, discount

    def fold(self, chunk: Chunk, version: int) -> NDArray[np.float32]:
        """It works in place on the chunk's rows, if the chunk has any."""
        outcome, rows = chunk.outcome, _step_rows(self._layout, chunk)
        columns = self._layout.unpack(rows)
        columns["reward"][...] = outcome.reward
        columns["discount"][...] = self._discount * ~outcome.terminated
        columns["truncated"][...] = outcome.truncated
        columns["version"][...] = version
        columns["valid"][...] = 1
        rows[outcome.bad] = 0
        return rows
