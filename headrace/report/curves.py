"""Turns lines of metrics into curves with few enough points to draw."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.report.reading import Run, is_number

Values = NDArray[np.float64]

_MAX_POINTS = 400


class Axis(StrEnum):
    """What a curve is drawn against. The value is its key in a line of metrics."""

    STEPS = "env_steps"
    TIME = "wall_seconds"


class Curve(NamedTuple):
    """One metric over some seeds: their mean, and the lowest and the highest of them."""

    x: Values
    mean: Values
    low: Values
    high: Values


def curve(runs: Sequence[Run], key: str, axis: Axis) -> Curve | None:
    """The curve of a metric, or None if no run logged it. Each x covers the runs that reach it."""
    series = [_points(run, key, axis) for run in runs]
    series = [_averaged_down(x, y) for x, y in series if len(x)]
    if not series:
        return None
    every_x = np.unique(np.concatenate([x for x, _ in series]))
    picks = np.linspace(0, len(every_x) - 1, min(len(every_x), _MAX_POINTS))
    grid = every_x[picks.round().astype(int)]
    ys = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in series])
    return Curve(grid, np.nanmean(ys, 0), np.nanmin(ys, 0), np.nanmax(ys, 0))


def _points(run: Run, key: str, axis: Axis) -> tuple[Values, Values]:
    """A run's points, in rising order of x."""
    is_evaluation = key.startswith("eval_")
    lines = run.evaluations if is_evaluation else run.periodic
    x_key = "eval_env_steps" if is_evaluation and axis is Axis.STEPS else axis.value
    pairs = [(line[x_key], line[key]) for line in lines if is_number(line.get(key))]
    x, y = np.array(pairs, float).reshape(-1, 2).T
    # A resume rolls back to a checkpoint, so a point is dropped if a later one is not beyond it.
    lowest_from_here = np.minimum.accumulate(x[::-1])[::-1]
    lowest_later = np.append(lowest_from_here, np.inf)[1:]
    kept = x < lowest_later
    return x[kept], y[kept]


def _averaged_down(x: Values, y: Values) -> tuple[Values, Values]:
    """The means of `_MAX_POINTS` bins. The first and the last point each have a bin alone."""
    if len(x) <= _MAX_POINTS:
        return x, y
    starts = np.r_[0, np.linspace(1, len(x) - 1, _MAX_POINTS - 1).astype(int)]
    sizes = np.diff(starts, append=len(x))
    return np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts) / sizes
