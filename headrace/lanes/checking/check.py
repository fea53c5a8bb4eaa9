"""Compares a kernel with XLA, element by element, against how far float32 itself moves there.

On a stiff model or at a contact's threshold, one rounding changes a result by a lot. So an element
that is off passes if the neighbours of its row, which differ from it by a few roundings, span the
difference. A wrong kernel could hide in that span on one row, but not on all: over the rows, it
must also be no further from XLA than roundings alone move a result. No output is excused by
its name.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.checking.rounding import TOLERANCE, Sides, Span, within
from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program
from headrace.lanes.reference import BATCH, Arrays

_POOLED_ROWS = 4 * BATCH  # at most, for the test over all rows: XLA must run each one again
_FAR = 10  # times as far from XLA, for a row to count against one side
_CHANCE_ROWS = 12  # the margin that keeps one of two equally good sides from losing by chance


def mismatch(
    program: Program,
    kernel: Kernel,
    inputs: Sequence[NDArray[Any]],
    unusable: int | None = None,
    report: Callable[[str], None] = lambda phase: None,
) -> str | None:
    """What is wrong with the kernel on these rows, in words; else None.

    Output number `unusable` is a flag. Where both sides set it, the rest of the row is not used.
    """
    sides, names, count = Sides(program, kernel, report), program.output_names, len(inputs[0])
    samples = []
    for start in range(0, count, BATCH):
        if start % (3 * BATCH) == 0:
            report(f"comparing from row {start + 1} of {count}")
        batch = _Batch(sides, [array[start : start + BATCH] for array in inputs], unusable)
        if not batch.suspects():
            continue
        if found := batch.unexplained(names):
            return found
        samples.append(batch.sample(every=-(-count // _POOLED_ROWS)))
    if not samples:
        return None
    errors = np.hstack([sample.errors for sample in samples])
    moves = np.hstack([sample.moves for sample in samples])
    if _too_far(names, errors, moves) is None:
        return None
    # No nudge breaks a tie as a fused product does, so see how far random roundings move the rows.
    noisy = [_distances(*sides.with_and_without_noise(sample.inputs)) for sample in samples]
    return _too_far(names, errors, np.maximum(moves, np.hstack(noisy)))


def _too_far(names: list[str], errors: NDArray[Any], moves: NDArray[Any]) -> str | None:
    """The first output whose error is far above rounding's much more often than far below."""
    worse = (errors > TOLERANCE + _FAR * moves).sum(1)
    better = (moves > TOLERANCE + _FAR * errors).sum(1)
    for name, lost, won in zip(names, worse, better, strict=True):
        if lost > 2 * won + _CHANCE_ROWS:
            return f"{name} is further from XLA than rounding explains, in {lost} rows"
    return None


class _Sample(NamedTuple):
    """Rows for the test over all rows. The distances are [output, row]."""

    inputs: Arrays
    errors: NDArray[Any]  # from XLA to the kernel
    moves: NDArray[Any]  # from XLA to itself, once nudged


class _Batch:
    """Some rows on both sides, and the elements that differ for no known reason."""

    def __init__(self, sides: Sides, inputs: Arrays, unusable: int | None) -> None:
        self._sides = sides
        self._inputs = inputs
        self._got = sides.on_lanes(self._inputs)
        self._expected = sides.on_xla(self._inputs)
        self._counts = np.ones(len(inputs[0]), bool)
        if unusable is not None:
            self._counts &= ~(self._got[unusable] & self._expected[unusable])
        pairs = zip(self._got, self._expected, strict=True)
        self._off = [~within(got, expected, expected) for got, expected in pairs]

    def _is_off(self, row: int) -> bool:
        return any(off[row].any() for off in self._off)

    def suspects(self) -> list[int]:
        return [row for row in np.flatnonzero(self._counts).tolist() if self._is_off(row)]

    def unexplained(self, names: list[str]) -> str | None:
        """The first element that rounding does not account for, in words."""
        sides = self._sides
        for row in self.suspects():
            inputs = [array[row, ...] for array in self._inputs]
            for neighbours in (sides.kernel_neighbours, sides.noisy_neighbours):
                if self._is_off(row):
                    self._clear(row, neighbours(inputs))
            if self._is_off(row):
                own = [expected[row : row + 1] for expected in self._expected]
                self._clear(row, chain([own], sides.xla_neighbours(inputs)))
            for name, off, got, expected in zip(
                names, self._off, self._got, self._expected, strict=True
            ):
                if off[row].any():
                    index = np.argwhere(off[row, ...])[0].tolist()
                    at, element = (row, *index), name + (str(index) if index else "")
                    return f"{element} is {got[at]!s} on lanes and {expected[at]!s} on XLA"
        return None

    def _clear(self, row: int, neighbours: Iterable[Arrays]) -> None:
        """Excuses each element whose values on both sides lie among those of the neighbours."""
        spans = [Span() for _ in self._off]
        for outputs in neighbours:
            for n, (span, values) in enumerate(zip(spans, outputs, strict=True)):
                span.widen(values)
                is_spanned = span.holds(self._got[n][row]) & span.holds(self._expected[n][row])
                self._off[n][row] &= ~is_spanned
            if not self._is_off(row):
                return

    def sample(self, every: int) -> _Sample:
        rows = np.flatnonzero(self._counts)[::every]
        inputs, got, expected = (
            [array[rows] for array in arrays]
            for arrays in (self._inputs, self._got, self._expected)
        )
        moved = self._sides.nudged_on_xla(inputs)
        return _Sample(inputs, _distances(got, expected), _distances(moved, expected))


def _distances(outputs: Arrays, expected: Arrays) -> NDArray[Any]:
    return np.array(list(map(_distance, outputs, expected)))


def _distance(values: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """Each row's largest difference, relative to 1 + |expected|."""
    with np.errstate(all="ignore"):
        gaps = abs(values.astype(float) - expected) / (1 + abs(expected.astype(float)))
    return np.nan_to_num(gaps, posinf=0).reshape(len(gaps), -1).max(1, initial=0)
