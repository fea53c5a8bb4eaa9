"""Compares a kernel's outputs with XLA's, allowing for each output's sensitivity to rounding.

On a stiff model or at a contact's threshold, one rounding changes a result by a lot. So the check
has two tests, and exempts no output:

- In each row, an element that differs passes if both values lie in the range that it takes over
  the row's neighbours, which are runs that differ from the row by a few roundings.
- A wrong kernel could pass that test on one row, but not on all. Over all the rows, it must be no
  further from XLA than rounding alone moves a result.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.checking.rounding import TOLERANCE, Runner, ValueRange, within
from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program
from headrace.lanes.reference import BATCH, Arrays

# For the test over all rows:
_MAX_SAMPLED_ROWS = 4 * BATCH  # XLA must run each one again
_ERROR_RATIO = 10  # a row counts when its error and its sensitivity are this many times apart
_MARGIN_ROWS = 12  # keeps a correct kernel from failing by chance

_Distances = NDArray[np.float64]  # [output, row]


def mismatch(
    program: Program,
    kernel: Kernel,
    inputs: Sequence[NDArray[Any]],
    unusable: int | None = None,
    report: Callable[[str], None] = lambda phase: None,
) -> str | None:
    """Checks a kernel on a batch of inputs. Returns a description of its first fault, or None.

    `unusable` is the index of a boolean output. A row is skipped if both engines set it.
    """
    runner = Runner(program, kernel, report)
    names = program.output_names
    rows = len(inputs[0])
    samples = []
    for start in range(0, rows, BATCH):
        if start % (3 * BATCH) == 0:
            report(f"comparing from row {start + 1} of {rows}")
        batch = _Batch(runner, [array[start : start + BATCH] for array in inputs], unusable)
        if not batch.differing_rows():
            continue
        if fault := batch.unexplained_difference(names):
            return fault
        samples.append(batch.sample(stride=math.ceil(rows / _MAX_SAMPLED_ROWS)))
    return _test_over_all_rows(runner, names, samples) if samples else None


class _Sample(NamedTuple):
    """Some rows of a batch, for the test over all rows."""

    inputs: Arrays
    errors: _Distances  # between XLA and the kernel
    sensitivities: _Distances  # between XLA on these inputs and on perturbed ones


def _test_over_all_rows(runner: Runner, names: list[str], samples: list[_Sample]) -> str | None:
    errors = np.hstack([sample.errors for sample in samples])
    sensitivities = np.hstack([sample.sensitivities for sample in samples])
    if _systematic_error(names, errors, sensitivities) is None:
        return None
    # A fused multiply-add can break a tie that no perturbed input breaks, so before failing, also
    # measure how far random rounding errors move the results.
    to_noise = [_distances(*runner.with_and_without_noise(sample.inputs)) for sample in samples]
    return _systematic_error(names, errors, np.maximum(sensitivities, np.hstack(to_noise)))


def _systematic_error(
    names: list[str], errors: _Distances, sensitivities: _Distances
) -> str | None:
    """Names an output whose error is far above its sensitivity much more often than far below."""
    rows_above = (errors > TOLERANCE + _ERROR_RATIO * sensitivities).sum(1)
    rows_below = (sensitivities > TOLERANCE + _ERROR_RATIO * errors).sum(1)
    for name, above, below in zip(names, rows_above, rows_below, strict=True):
        if above > 2 * below + _MARGIN_ROWS:
            return f"{name} is further from XLA than rounding explains, in {above} rows"
    return None


class _Batch:
    """Both engines' outputs for some rows, and the differences that are not yet explained."""

    def __init__(self, runner: Runner, inputs: Arrays, unusable: int | None) -> None:
        self._runner = runner
        self._inputs = inputs
        self._actual = runner.on_lanes(inputs)
        self._expected = runner.on_xla(inputs)
        is_usable = np.ones(len(inputs[0]), bool)
        if unusable is not None:
            is_usable &= ~(self._actual[unusable] & self._expected[unusable])
        self._usable_rows = np.flatnonzero(is_usable)
        pairs = zip(self._actual, self._expected, strict=True)
        self._differs = [~within(actual, expected, expected) for actual, expected in pairs]

    def _row_differs(self, row: int) -> bool:
        return any(differs[row].any() for differs in self._differs)

    def differing_rows(self) -> list[int]:
        return [row for row in self._usable_rows.tolist() if self._row_differs(row)]

    def unexplained_difference(self, names: list[str]) -> str | None:
        """Describes the first difference that rounding does not account for."""
        runner = self._runner
        for row in self.differing_rows():
            inputs = [array[row, ...] for array in self._inputs]
            self._explain(row, runner.kernel_neighbours(inputs))
            if self._row_differs(row):
                self._explain(row, runner.noisy_neighbours(inputs))
            if self._row_differs(row):
                unperturbed = [expected[row : row + 1] for expected in self._expected]
                self._explain(row, chain([unperturbed], runner.xla_neighbours(inputs)))
            for output, name in enumerate(names):
                if self._differs[output][row].any():
                    return self._describe(name, output, row)
        return None

    def _explain(self, row: int, neighbours: Iterable[Arrays]) -> None:
        """Accepts each element whose values on both engines lie in the neighbours' range."""
        ranges = [ValueRange() for _ in self._differs]
        for outputs in neighbours:
            for output, (seen, values) in enumerate(zip(ranges, outputs, strict=True)):
                seen.include(values)
                has_actual = seen.contains(self._actual[output][row])
                has_expected = seen.contains(self._expected[output][row])
                self._differs[output][row] &= ~(has_actual & has_expected)
            if not self._row_differs(row):
                return

    def _describe(self, name: str, output: int, row: int) -> str:
        index = np.argwhere(self._differs[output][row, ...])[0].tolist()
        element = f"{name}{index}" if index else name
        actual = self._actual[output][(row, *index)]
        expected = self._expected[output][(row, *index)]
        return f"{element} is {actual!s} on lanes and {expected!s} on XLA"

    def sample(self, stride: int) -> _Sample:
        rows = self._usable_rows[::stride]
        inputs = [array[rows] for array in self._inputs]
        actual = [array[rows] for array in self._actual]
        expected = [array[rows] for array in self._expected]
        perturbed = self._runner.perturbed_on_xla(inputs)
        return _Sample(inputs, _distances(actual, expected), _distances(perturbed, expected))


def _distances(outputs: Arrays, expected: Arrays) -> _Distances:
    return np.array(list(map(_distance, outputs, expected)))


def _distance(values: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's largest difference, relative to 1 + |expected|."""
    with np.errstate(all="ignore"):
        gaps = abs(values.astype(float) - expected) / (1 + abs(expected.astype(float)))
    return np.nan_to_num(gaps, posinf=0).reshape(len(gaps), -1).max(1, initial=0)
