"""Turns chunks of steps into packed rows: n-step transitions, or whole trajectories."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk
from headrace.core.specs import RowLayout
from headrace.envs.api import ended


class ChunkBuilder(Protocol):
    """Builds the rows that replay stores, from one actor's consecutive chunks."""

    def build_rows(self, chunk: Chunk, version: int) -> NDArray[np.float32]:
        """`version` names the weights that acted. The chunk's own packed rows are overwritten."""


def _packed_rows(layout: RowLayout, chunk: Chunk, prefix_steps: int = 0) -> NDArray[np.float32]:
    """The chunk as [prefix_steps + T, N, width] rows, arranged as `RowFormat` describes.

    If the collector has already written them so, nothing is copied.
    """
    steps, envs = chunk.result.reward.shape
    packed = chunk.packed
    if packed is not None and packed.layout == layout and len(packed.rows) == prefix_steps + steps:
        return packed.rows
    rows = np.empty((prefix_steps + steps, envs, layout.width), np.float32)
    columns = layout.unpack(rows[prefix_steps:])
    earlier_columns = layout.unpack(rows[:steps])
    for key in chunk.obs:
        columns[f"obs/{key}"][...] = chunk.obs[key]
        earlier_columns[f"next_obs/{key}"][...] = chunk.next_obs[key]
    for name, values in {"action": chunk.action, **chunk.extra_fields}.items():
        if name in columns:
            columns[name][...] = values
    return rows


class _Steps(NamedTuple):
    """Consecutive steps, as n-step windows need them. Every array is [T, N, ...]."""

    rows: NDArray[np.float32]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    bad: NDArray[np.bool_]
    ended: NDArray[np.bool_]


class _Windows(NamedTuple):
    """The n-step window that starts at each step. Every array is [T, N]."""

    reward: NDArray[np.float32]  # the discounted sum
    length: NDArray[np.intp]  # 0 if its first step is bad
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]  # by the time limit, or by a bad step


class NStepBuilder(ChunkBuilder):
    """Builds one n-step transition from each step, as [rows, width].

    A window ends early with its episode, or before a bad step. The last `n - 1` steps of a chunk
    (the tail) wait for the next chunk, so no window is cut by a chunk's end.
    """

    def __init__(self, layout: RowLayout, n: int, discount: float) -> None:
        self._layout = layout
        self._n = n
        self._lead = n - 1
        self._discounts = (discount ** np.arange(n + 1)).astype(np.float32)
        self._tail: _Steps | None = None
        self._tail_next_obs: NDArray[np.float32] | None = None
        # The fields of `next_obs` lie side by side, and the action follows them.
        offsets = layout.offsets
        first = min(start for name, start in offsets.items() if name.startswith("next_obs/"))
        self._next_obs_words = slice(first, offsets["action"])

    def build_rows(self, chunk: Chunk, version: int = 0) -> NDArray[np.float32]:
        packed = _packed_rows(self._layout, chunk, self._lead)
        steps = self._join_to_tail(chunk, packed)
        complete = max(len(steps.rows) - self._lead, 0)  # steps whose whole window is here
        self._tail = _Steps._make(array[complete:].copy() for array in steps)

        rows = steps.rows[:complete]
        windows = self._windows(steps, complete)
        next_obs = packed[: len(chunk.result.reward), :, self._next_obs_words]
        self._fix_short_windows(rows, windows.length, next_obs)
        columns = self._layout.unpack(rows)
        columns["reward"][...] = windows.reward
        columns["discount"][...] = self._discounts[windows.length] * ~windows.terminated
        columns["truncated"][...] = windows.truncated
        if windows.length.all():
            return rows.reshape(-1, self._layout.width)
        return rows[windows.length > 0]

    def _join_to_tail(self, chunk: Chunk, packed: NDArray[np.float32]) -> _Steps:
        """The steps that have been waiting, and then the chunk's."""
        result = chunk.result
        reward = np.where(result.bad, 0, result.reward)
        signals = (reward, result.terminated, result.bad, ended(result))
        tail = self._tail
        if tail is None:
            return _Steps(packed[self._lead :], *signals)
        # The tail goes into the prefix rows, around the next observations that are already there.
        rows = packed[self._lead - len(tail.rows) :]
        before = slice(self._next_obs_words.start)
        after = slice(self._next_obs_words.stop, None)
        for words in (before, after):
            rows[: len(tail.rows), :, words] = tail.rows[..., words]
        joined = [np.concatenate(pair) for pair in zip(tail[1:], signals, strict=True)]
        return _Steps(rows, *joined)

    def _windows(self, steps: _Steps, count: int) -> _Windows:
        """The windows that start at the first `count` of these steps."""
        shape = (count, steps.reward.shape[1])
        reward = np.zeros(shape, np.float32)
        length = np.zeros(shape, np.intp)
        terminated = np.zeros(shape, bool)
        is_open = np.ones(shape, bool)
        for k in range(self._n):
            kth = slice(k, k + count)
            is_open &= ~steps.bad[kth]
            reward += is_open * (self._discounts[k] * steps.reward[kth])
            length += is_open
            terminated |= is_open & steps.terminated[kth]
            is_open &= ~steps.ended[kth]
        return _Windows(reward, length, terminated, truncated=~is_open & ~terminated)

    def _fix_short_windows(
        self, rows: NDArray[np.float32], length: NDArray[np.intp], next_obs: NDArray[np.float32]
    ) -> None:
        """Give each row whose window ended early the next observation of that window's last step.

        The other rows have theirs already. `next_obs` is the chunk's, [T, N, words].
        """
        tail_next_obs = self._tail_next_obs
        if tail_next_obs is None:
            tail_next_obs = next_obs[:0]
        step, env = np.nonzero((length > 0) & (length < self._n))
        last_step = step + length[step, env] - 1 - len(tail_next_obs)  # counted in the chunk
        in_tail = last_step < 0
        found = next_obs[np.maximum(last_step, 0), env]
        found[in_tail] = tail_next_obs[last_step[in_tail], env[in_tail]]
        if self._lead:  # before the rows are written, since `next_obs` is a view of them
            waiting = np.concatenate([tail_next_obs[len(rows) :], next_obs[-self._lead :]])
            self._tail_next_obs = waiting[-self._lead :]
        rows[step, env, self._next_obs_words] = found


class TrajectoryBuilder(ChunkBuilder):
    """Keeps a chunk whole, as [T, N, width] rows that name the weights that collected them."""

    def __init__(self, layout: RowLayout, discount: float) -> None:
        self._layout = layout
        self._discount = discount

    def build_rows(self, chunk: Chunk, version: int) -> NDArray[np.float32]:
        result = chunk.result
        rows = _packed_rows(self._layout, chunk)
        columns = self._layout.unpack(rows)
        columns["reward"][...] = result.reward
        columns["discount"][...] = self._discount * ~result.terminated
        columns["truncated"][...] = result.truncated
        columns["version"][...] = version
        columns["valid"][...] = 1
        rows[result.bad] = 0
        return rows
