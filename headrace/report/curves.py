"""From lines of metrics to curves with few enough points to draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.report.reading import Line, Run, is_number

Values = NDArray[np.float64]

_MOST_POINTS = 400


class Curve(NamedTuple):
    x: Values
    mean: Values
    low: Values  # the lowest and the highest seed
    high: Values


def _points(lines: Sequence[Line], key: str, axis: str) -> tuple[Values, Values]:
    pairs = [(line[axis], line[key]) for line in lines if is_number(line.get(key))]
    x, y = np.array(pairs, float).reshape(-1, 2).T
    # A resume goes back to a checkpoint's step, and what follows replaces what was lost.
    kept = x < np.append(np.minimum.accumulate(x[::-1])[::-1][1:], np.inf)[: len(x)]
    x, y = x[kept], y[kept]
    if len(x) <= _MOST_POINTS:
        return x, y
    starts = np.r_[0, np.linspace(1, len(x) - 1, _MOST_POINTS - 1).astype(int)]
    sizes = np.diff(starts, append=len(x))  # the two ends stay as they are
    return np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts) / sizes


def curve(runs: Sequence[Run], key: str, axis: str) -> Curve | None:
    """At each x, over the runs that got that far. `axis` is `env_steps` or `wall_seconds`."""
    is_score = key.startswith("eval_")
    if is_score and axis == "env_steps":
        axis = "eval_env_steps"
    each = [_points(run.evaluations if is_score else run.progress, key, axis) for run in runs]
    if not (each := [(x, y) for x, y in each if len(x)]):
        return None
    grid = np.unique(np.concatenate([x for x, _ in each]))
    grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), _MOST_POINTS)).round().astype(int)]
    ys = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in each])
    return Curve(grid, np.nanmean(ys, 0), np.nanmin(ys, 0), np.nanmax(ys, 0))
