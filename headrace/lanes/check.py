"""Compares a kernel with XLA, element by element.

Physics has thresholds, at which a rounding changes the result by a lot. So an element that is off
gets one more chance: XLA runs that row again on inputs nudged by a few roundings, and the kernel's
value must lie among the values that XLA itself then gives. No element is excused by a percentile.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program
from headrace.lanes.reference import BATCH, Arrays, Reference

TOLERANCE = 2e-4  # of 1 + |reference|
NUDGES = (2e-7, 1e-6, 1e-5)  # relative sizes, tried in turn


def mismatch(program: Program, kernel: Kernel, inputs: Sequence[NDArray[Any]]) -> str | None:
    """The first element on which the kernel is wrong for these rows, in words; else None."""
    reference, rng = program.reference, np.random.default_rng(0)
    for start in range(0, len(inputs[0]), BATCH):
        rows = np.minimum(np.arange(start, start + BATCH), len(inputs[0]) - 1)
        batch = [array[rows] for array in inputs]
        got, expected = kernel(batch), reference(batch)
        if (place := _unexplained(reference, batch, got, expected, rng)) is not None:
            n, index = place
            name = program.output_names[n] + (str(list(index[1:])) if index[1:] else "")
            return f"{name} is {got[n][index]!s} on lanes and {expected[n][index]!s} on XLA"
    return None


def _within(value: Any, low: Any, high: Any) -> Any:
    """Whether `value` lies between the two. Only finite floats get any slack."""
    if value.dtype.kind != "f":
        return (low <= value) & (value <= high)
    with np.errstate(all="ignore"):
        slack = TOLERANCE * (1 + np.maximum(abs(low), abs(high))) + (high - low)
        near = np.isfinite(slack) & (low - slack <= value) & (value <= high + slack)
    return near | (value == low) | (value == high) | (np.isnan(value) & np.isnan(low))


def _unexplained(
    reference: Reference,
    batch: Arrays,
    got: Arrays,
    expected: Arrays,
    rng: np.random.Generator,
) -> tuple[int, tuple[int, ...]] | None:
    """An output and an index in it that stay wrong after `BATCH` nudges of each size."""
    lows, highs = [x.copy() for x in expected], [x.copy() for x in expected]
    tries = np.zeros(BATCH, int)
    while True:
        wrong = [np.argwhere(~_within(*three)) for three in zip(got, lows, highs, strict=True)]
        suspects = np.unique(np.concatenate([[], *(places[:, 0] for places in wrong)])).astype(int)
        if not suspects.size:
            return None
        first = suspects[0]
        if tries[first] >= BATCH * len(NUDGES):
            n = next(n for n, places in enumerate(wrong) if first in places[:, 0])
            return n, tuple(wrong[n][0].tolist())
        rows = np.resize(suspects[:8], BATCH)  # a few at a time, so a wrong kernel fails soon
        sizes = np.take(NUDGES, tries[rows] // BATCH, mode="clip")
        np.add.at(tries, rows, 1)
        results = reference.nudged([array[rows] for array in batch], sizes, rng)
        for low, high, result, plain in zip(lows, highs, results, expected, strict=True):
            usable = np.where(np.isfinite(result) & np.isfinite(plain[rows]), result, plain[rows])
            np.fmin.at(low, rows, usable)
            np.fmax.at(high, rows, usable)
