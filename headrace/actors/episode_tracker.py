"""Follows episodes from chunk to chunk, and sums the `stats` of those that end."""

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import EpisodeSums
from headrace.envs.api import StepResult, ended

# The columns that are summed over an episode's steps. Each metric's finite values follow, and then
# how many of those it had.
_RETURN, _LENGTH, _FIRST_METRIC = range(3)


class EpisodeTracker:
    """Keeps a running total for each of `count` envs, which have just been reset.

    An episode that ends in a bad step is left out, and so is a metric's value that is not finite.
    """

    def __init__(self, count: int, metric_names: tuple[str, ...]) -> None:
        self._running = np.zeros((count, _FIRST_METRIC + 2 * len(metric_names)))
        self._names = [
            "return",
            "length",
            "terminated",
            *(f"mean/{name}" for name in metric_names),
            *(f"final/{name}" for name in metric_names),
        ]

    def add(self, steps: StepResult, counted: NDArray[np.bool_] | None = None) -> EpisodeSums:
        """Takes the next [T, N] steps, and gives the sums over the episodes that end in them.

        With `counted`, which is [T, N] too, only an episode whose last step it marks is included.
        """
        episode_ended = ended(steps)
        totals = self._finished_totals(_columns(steps), episode_ended)
        env, step = np.nonzero(episode_ended.T)
        is_included = ~steps.bad[step, env]
        if counted is not None:
            is_included &= counted[step, env]
        metric_sums, metric_counts = np.hsplit(totals[:, _FIRST_METRIC:], 2)
        with np.errstate(invalid="ignore"):
            metric_means = metric_sums / metric_counts
        stats = [
            totals[:, _RETURN],
            totals[:, _LENGTH],
            steps.terminated[step, env],
            metric_means,
            steps.metrics[step, env],
        ]
        return self._sum(np.column_stack(stats)[is_included])

    def _finished_totals(
        self, columns: NDArray[np.float64], episode_ended: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """A row for each episode that ends, in the order of their envs and then of their steps.

        Each env's steps are cut into segments, which end with an episode or with the chunk.
        """
        count, steps, width = columns.shape
        columns[:, 0] += self._running
        begins_segment = np.ones((count, steps), bool)
        begins_segment[:, 1:] = episode_ended.T[:, :-1]
        firsts = np.flatnonzero(begins_segment)
        totals = np.add.reduceat(columns.reshape(-1, width), firsts)
        lasts = np.append(firsts[1:], count * steps) - 1
        is_finished = episode_ended.T.ravel()[lasts]
        self._running[:] = 0
        self._running[~episode_ended[-1]] = totals[~is_finished]
        return totals[is_finished]

    def _sum(self, stats: NDArray[np.float64]) -> EpisodeSums:
        """`stats` is [episode, name]."""
        is_finite = np.isfinite(stats)
        sums = stats.sum(0, where=is_finite).tolist()
        counts = is_finite.sum(0).tolist()
        return EpisodeSums(
            dict(zip(self._names, sums, strict=True)), dict(zip(self._names, counts, strict=True))
        )


def _columns(steps: StepResult) -> NDArray[np.float64]:
    """What each step adds to its episode's totals, as [N, T, column]."""
    reward = np.where(steps.bad, 0, steps.reward).T[..., None]
    metrics = steps.metrics.swapaxes(0, 1)
    is_finite = np.isfinite(metrics)
    parts = [reward, np.ones_like(reward), np.where(is_finite, metrics, 0), is_finite]
    return np.concatenate(parts, axis=-1, dtype=np.float64)
