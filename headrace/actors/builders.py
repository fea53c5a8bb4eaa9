"""From chunks of steps to packed rows: n-step transitions, or whole trajectories."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk
from headrace.core.specs import RowLayout
from headrace.envs.api import ended


def _step_rows(layout: RowLayout, chunk: Chunk, lead: int = 0) -> NDArray[np.float32]:
    """The chunk as `Packed` rows with this lead: its own, if it has such."""
    (steps, envs), packed = chunk.outcome.reward.shape, chunk.packed
    if packed is not None and packed.layout == layout and len(packed.rows) == lead + steps:
        return packed.rows
    rows = np.empty((lead + steps, envs, layout.width), np.float32)
    columns, earlier = layout.unpack(rows[lead:]), layout.unpack(rows[:steps])
    for key in chunk.obs:
        columns[f"obs/{key}"][...] = chunk.obs[key]
        earlier[f"next_obs/{key}"][...] = chunk.next_obs[key]
    for name, x in {"action": chunk.action, **chunk.extra_fields}.items():
        if name in columns:
            columns[name][...] = x
    return rows


class _Steps(NamedTuple):
    """What folding needs of consecutive steps. Every array is [T, N, ...]."""

    rows: NDArray[np.float32]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    bad: NDArray[np.bool_]
    ended: NDArray[np.bool_]


class NStepBuilder:
    """Each step starts one row. Its window ends early with the episode, or before a bad step.

    The last `n - 1` steps of a chunk wait for the next one, so no window is cut by a chunk's end.
    """

    def __init__(self, layout: RowLayout, n: int, discount: float) -> None:
        self._layout = layout
        self._n = n
        self._powers = (discount ** np.arange(n + 1)).astype(np.float32)
        self._tail: _Steps | None = None
        self._tail_next_obs: NDArray[np.float32] | None = None
        # The fields of `next_obs` lie side by side, and the action follows them.
        offsets = layout.offsets
        first = min(start for name, start in offsets.items() if name.startswith("next_obs/"))
        self._next_obs = slice(first, offsets["action"])

    def fold(self, chunk: Chunk, version: int = 0) -> NDArray[np.float32]:
        """It works in place on the chunk's rows, if the chunk has any."""
        lead, count = self._n - 1, len(chunk.outcome.reward)
        packed = _step_rows(self._layout, chunk, lead)
        steps = self._after_tail(chunk, packed)
        starts = max(len(steps.rows) - lead, 0)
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

        self._shorten(rows, length, packed[:count, :, self._next_obs])
        columns = self._layout.unpack(rows)
        columns["reward"][...] = reward
        columns["discount"][...] = self._powers[length] * ~terminated
        columns["truncated"][...] = ~going & ~terminated
        return rows.reshape(-1, self._layout.width) if length.all() else rows[length > 0]

    def _after_tail(self, chunk: Chunk, packed: NDArray[np.float32]) -> _Steps:
        """The steps that have been waiting, and then the chunk's."""
        outcome, tail, lead = chunk.outcome, self._tail, self._n - 1
        reward = np.where(outcome.bad, 0, outcome.reward)
        rest = reward, outcome.terminated, outcome.bad, ended(outcome)
        if tail is None:
            return _Steps(packed[lead:], *rest)
        rows = packed[lead - len(tail.rows) :]
        for words in slice(self._next_obs.start), slice(self._next_obs.stop, None):
            rows[: len(tail.rows), :, words] = tail.rows[..., words]
        joined = [np.concatenate(parts) for parts in zip(tail[1:], rest, strict=True)]
        return _Steps(rows, *joined)

    def _shorten(
        self, rows: NDArray[np.float32], length: NDArray[np.intp], next_obs: NDArray[np.float32]
    ) -> None:
        """Give each row whose window ended early the next observation of that window's last step.

        The other rows have theirs already. `next_obs` is the chunk's, [T, N, words].
        """
        lead, waited = self._n - 1, self._tail_next_obs
        if waited is None:
            waited = next_obs[:0]
        step, env = np.nonzero((length > 0) & (length < self._n))
        last = step + length[step, env] - 1 - len(waited)  # negative for a step that waited
        found = next_obs[np.maximum(last, 0), env]
        found[last < 0] = waited[last[last < 0], env[last < 0]]
        if lead:
            self._tail_next_obs = np.concatenate([waited[len(rows) :], next_obs[-lead:]])[-lead:]
        rows[step, env, self._next_obs] = found


class TrajectoryBuilder:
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
