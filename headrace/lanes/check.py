"""Compares a kernel with XLA, element by element, against how far float32 itself moves there.

On a stiff model or at a contact's threshold, one rounding changes a result by a lot. Nudging a
row's inputs by a few roundings draws all its roundings afresh, and so shows how far they reach.
An element that is off passes only if such neighbours of its row span the difference. A wrong
kernel could hide in that span on one row, but not on all: over the rows, it must also be no
further from XLA than XLA is from itself. No output is excused by its name or by a percentile.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.lanes import frames
from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program
from headrace.lanes.reference import BATCH, Arrays, Reference

TOLERANCE = 2e-4  # of 1 + |reference|
NUDGES = (2e-7, 1e-6, 1e-5)  # relative sizes, tried in turn on XLA
# The kernel's own neighbours cost little, so they go first: each try's size, and how many.
KERNEL_NUDGES = ((2e-7, 16), (2e-7, 64), (5e-7, 256), (1e-6, 1024), (1e-6, 4096))
_FAR = 10  # times as far from XLA, for a row to count against one side
_CHANCE_ROWS = 12  # with this margin, two equally good sides fail about once in 10,000 checks

Place = tuple[int, tuple[int, ...]]  # an output, and an index in it that starts with the row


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
    report("compiling the reference on XLA")
    reference, kernel = _with_every_term(program, kernel)
    names, rng = program.output_names, np.random.default_rng(0)
    worse, better = np.zeros((2, len(names)), int)
    count = len(inputs[0])
    for start in range(0, count, BATCH):
        report(f"comparing rows {start + 1} to {min(start + BATCH, count)} of {count}")
        rows = np.minimum(np.arange(start, start + BATCH), count - 1)
        batch = _Batch([array[rows] for array in inputs], kernel, reference, unusable, rng)
        if batch.agrees:
            continue
        if (place := batch.unexplained()) is not None:
            n, index = place
            name = names[n] + (str(list(index[1:])) if index[1:] else "")
            return f"{name} is {batch.got[n][index]!s} on lanes and {batch.expected[n][index]!s} on XLA"
        errors, moves = (distances[:, : count - start] for distances in batch.distances())
        worse += (errors > TOLERANCE + _FAR * moves).sum(1)
        better += (moves > TOLERANCE + _FAR * errors).sum(1)
    for name, lost, won in zip(names, worse, better, strict=True):
        if lost > 2 * won + _CHANCE_ROWS:
            return f"{name} is further from XLA than rounding explains, in {lost} of {count} rows"
    return None


def _with_every_term(program: Program, kernel: Kernel) -> tuple[Reference, Kernel]:
    """Both sides with 1 for each tunable factor of 0, which would hide its term from the check."""
    places = program.tunables.zero_factors
    if not places:
        return program.reference, kernel
    numbers = np.frombuffer(kernel.numbers, np.float32).copy()
    numbers[places] += 1
    reference = Reference(program.tunables.with_unit_factors(), program.inputs)
    return reference, replace(kernel, numbers=numbers.tobytes())


def _within(value: Any, low: Any, high: Any) -> Any:
    """Whether `value` lies between the two. Only finite floats get any slack."""
    if value.dtype.kind != "f":
        return (low <= value) & (value <= high)
    with np.errstate(all="ignore"):
        slack = TOLERANCE * (1 + np.maximum(abs(low), abs(high))) + (high - low)
        near = np.isfinite(slack) & (low - slack <= value) & (value <= high + slack)
    return near | (value == low) | (value == high) | (np.isnan(value) & np.isnan(low))


class _Batch:
    """`BATCH` rows on both sides, and the elements in which they differ for no known reason."""

    def __init__(
        self,
        inputs: Arrays,
        kernel: Kernel,
        reference: Reference,
        unusable: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._inputs = inputs
        self._kernel = kernel
        self._reference = reference
        self._rng = rng
        self.got = self._on_lanes(inputs)
        self.expected = reference(inputs)
        self._used = np.ones(BATCH, bool)
        if unusable is not None:
            self._used = ~(self.got[unusable] & self.expected[unusable])
        self._off = [
            np.array((~_within(got, expected, expected)).T & self._used).T
            for got, expected in zip(self.got, self.expected, strict=True)
        ]
        self.agrees = not self._suspects().size

    def _on_lanes(self, inputs: Arrays) -> Arrays:
        """A row that is stuck in a loop gives what it has so far, and is judged by that."""
        words = frames.to_words(self._kernel.inputs, inputs, len(inputs[0]))
        return frames.from_words(self._kernel.outputs, self._kernel.run_rows(words)[0])

    def _suspects(self) -> NDArray[np.intp]:
        return np.flatnonzero(sum(off.reshape(BATCH, -1).any(1) for off in self._off))

    def unexplained(self) -> Place | None:
        """The first element that rounding does not account for."""
        for row in self._suspects().tolist():
            self._explain_on_lanes(row)
            self._explain_on_xla(row)
            for n, off in enumerate(self._off):
                if off[row].any():
                    return n, (row, *np.argwhere(off[row, ...])[0].tolist())
        return None

    def _is_off(self, row: int) -> bool:
        return any(off[row].any() for off in self._off)

    def _explain_on_lanes(self, row: int) -> None:
        """Clears each element whose values on both sides lie among the kernel's neighbours."""
        if not any(array.dtype.kind == "f" for array in self._inputs):
            return
        spans = [_Span() for _ in self._off]
        for size, count in KERNEL_NUDGES:
            neighbours = [_neighbours(array[row], size, count, self._rng) for array in self._inputs]
            for n, values in enumerate(self._on_lanes(neighbours)):
                spans[n].widen(values)
                is_spanned = spans[n].holds(self.got[n][row]) & spans[n].holds(
                    self.expected[n][row]
                )
                self._off[n][row] &= ~is_spanned
            if not self._is_off(row):
                return

    def _explain_on_xla(self, row: int) -> None:
        """Clears each element whose value on lanes lies among XLA's neighbours."""
        spans = [_Span(expected[row : row + 1]) for expected in self.expected]
        for size in NUDGES:
            if not self._is_off(row):
                return
            copies = [array[np.full(BATCH, row)] for array in self._inputs]
            results = self._reference.nudged(copies, np.full(BATCH, size), self._rng)
            for n, values in enumerate(results):
                spans[n].widen(values)
                is_spanned = spans[n].holds(self.got[n][row]) & np.isfinite(self.expected[n][row])
                self._off[n][row] &= ~is_spanned

    def distances(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """How far XLA is from the kernel, and from itself once nudged. Both are [output, row]."""
        moved = self._reference.nudged(self._inputs, np.full(BATCH, NUDGES[0]), self._rng)
        errors, moves = (
            np.array(list(map(_distance, x, self.expected))) for x in (self.got, moved)
        )
        return errors * self._used, moves * self._used


class _Span:
    """The least and greatest finite value that each element of one row has taken."""

    def __init__(self, values: NDArray[Any] | None = None) -> None:
        self._bounds = values

    def widen(self, values: NDArray[Any]) -> None:
        seen = values if self._bounds is None else np.concatenate([self._bounds, values])
        if seen.dtype.kind == "f":
            seen = np.where(np.isfinite(seen), seen, np.float32("nan"))
        self._bounds = np.stack([np.fmin.reduce(seen), np.fmax.reduce(seen)])

    def holds(self, value: Any) -> Any:
        assert self._bounds is not None
        return _within(value, *self._bounds) & np.isfinite(value)


def _neighbours(row: Any, size: float, count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Copies in which every float has moved, but for whole numbers, which are often flags."""
    copies = np.broadcast_to(row, (count, *np.shape(row)))
    if copies.dtype.kind != "f":
        return copies
    draws = rng.uniform(-1, 1, copies.shape)
    nudges = np.copysign(np.finfo(np.float32).eps, draws) + size * draws
    with np.errstate(all="ignore"):
        return np.where(copies == np.rint(copies), copies, copies * (1 + nudges)).astype(np.float32)


def _distance(values: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """Each row's largest difference, relative to 1 + |expected|."""
    with np.errstate(all="ignore"):
        gaps = abs(values.astype(float) - expected) / (1 + abs(expected.astype(float)))
    return np.nan_to_num(gaps, posinf=0).reshape(BATCH, -1).max(1, initial=0)
