"""Measures how far float32 rounding can move a row's results, by running its neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.lanes import frames
from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program
from headrace.lanes.reference import BATCH, Arrays

TOLERANCE = 2e-4  # of 1 + |reference|
_XLA_PERTURBATIONS = (2e-7, 1e-6, 1e-5)  # relative sizes, tried in turn

# Neighbours are cheap on lanes. Each round has a relative perturbation and a number of neighbours.
_KERNEL_ROUNDS = ((2e-7, 16), (2e-7, 48), (5e-7, 192))
_NOISY_ROUNDS = ((2e-7, 32), (2e-7, 64), (2e-7, 160), (5e-7, 768), (1e-6, 3072))
_EPSILON = np.finfo(np.float32).eps


def within(value: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each element lies between `low` and `high`.

    For finite floats, the range is first extended at each end by its own width and the tolerance.
    """
    if value.dtype.kind != "f":
        return (low <= value) & (value <= high)
    with np.errstate(all="ignore"):
        slack = TOLERANCE * (1 + np.maximum(abs(low), abs(high))) + (high - low)
        near = np.isfinite(slack) & (low - slack <= value) & (value <= high + slack)
    return near | (value == low) | (value == high) | (np.isnan(value) & np.isnan(low))


class ValueRange:
    """The least and greatest finite value that each element of one output has taken."""

    def __init__(self) -> None:
        self._bounds: list[NDArray[Any]] = []  # empty, or one array of [low, high]

    def include(self, values: NDArray[Any]) -> None:
        """Extends the range to cover a batch of values."""
        seen = np.concatenate([*self._bounds, values])
        if seen.dtype.kind == "f":
            seen = np.where(np.isfinite(seen), seen, np.float32("nan"))
        self._bounds = [np.stack([np.fmin.reduce(seen), np.fmax.reduce(seen)])]

    def contains(self, value: NDArray[Any]) -> NDArray[np.bool_]:
        return within(value, *self._bounds[0]) & np.isfinite(value)


class Runner:
    """Runs rows, and their neighbours, on a kernel and on its program's XLA reference.

    Both use 1 for each tunable factor of 0. The 0 would hide a term from the check, whose verdict
    must still hold when the factor is edited.

    Each `*_neighbours` method takes one row, and yields batches of its neighbours' outputs.
    """

    def __init__(self, program: Program, kernel: Kernel, report: Callable[[str], None]) -> None:
        self._program = program
        self._report = report
        self._rng = np.random.default_rng(0)
        self._kernel = self._with_unit_factors(kernel)
        report("compiling the reference on XLA")
        self.on_xla = program.reference_with_unit_factors

    def _with_unit_factors(self, kernel: Kernel) -> Kernel:
        indices = self._program.tunables.zero_factors
        if not indices:
            return kernel
        numbers = np.frombuffer(kernel.numbers, np.float32).copy()
        numbers[indices] += 1
        return replace(kernel, numbers=numbers.tobytes())

    def on_lanes(self, inputs: Arrays) -> Arrays:
        return _run(self._kernel, inputs)

    def perturbed_on_xla(self, inputs: Arrays, size: float = _XLA_PERTURBATIONS[0]) -> Arrays:
        return self.on_xla.perturbed(inputs, size, self._rng)

    def kernel_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        """Runs the kernel on perturbed inputs, which changes every later rounding."""
        if any(array.dtype.kind == "f" for array in row):
            for size, count in _KERNEL_ROUNDS:
                yield self.on_lanes(self._perturbed(row, size, count))

    def noisy_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        """Runs a kernel in which some products have a random rounding error.

        A fused multiply-add can break an exact tie, which no perturbation of the inputs does.
        """
        for size, count in _NOISY_ROUNDS:
            errors = self._rng.uniform(
                -_EPSILON, _EPSILON, (count, self._noisy_kernel.inputs[-1].size)
            )
            noisy_shares = self._rng.choice([0, 0.1, 1], (count, 1))
            errors *= self._rng.random(errors.shape) < noisy_shares
            yield _run(self._noisy_kernel, [*self._perturbed(row, size, count), errors])

    def with_and_without_noise(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """The noisy kernel's outputs with random rounding errors, and with none."""
        shape = len(inputs[0]), self._noisy_kernel.inputs[-1].size
        errors = self._rng.uniform(-_EPSILON, _EPSILON, shape)
        noisy = _run(self._noisy_kernel, [*inputs, errors])
        noiseless = _run(self._noisy_kernel, [*inputs, 0 * errors])
        return noisy, noiseless

    def xla_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        """Runs the reference on perturbed inputs."""
        for size in _XLA_PERTURBATIONS:
            copies = [np.broadcast_to(array, (BATCH, *array.shape)) for array in row]
            yield self.perturbed_on_xla(copies, size)

    @cached_property
    def _noisy_kernel(self) -> Kernel:
        self._report("building a kernel with random roundings")
        return self._with_unit_factors(self._program.noisy_kernel)

    def _perturbed(self, row: Arrays, size: float, count: int) -> Arrays:
        """Copies of a row with every float perturbed but whole numbers, which are often flags."""

        def copies_of(array: NDArray[Any]) -> NDArray[Any]:
            copies = np.broadcast_to(array, (count, *array.shape))
            if array.dtype.kind != "f":
                return copies
            draws = self._rng.uniform(-1, 1, copies.shape)
            with np.errstate(all="ignore"):
                perturbed = copies * (1 + np.copysign(_EPSILON, draws) + size * draws)
                return np.where(array == np.rint(array), copies, perturbed).astype(np.float32)

        return list(map(copies_of, row))


def _run(kernel: Kernel, inputs: Arrays) -> Arrays:
    """Runs a kernel. A row that is cut off in a loop gives the results that it has so far."""
    words = frames.to_words(kernel.inputs, inputs, len(inputs[0]))
    return frames.from_words(kernel.outputs, kernel.run_rows(words)[0])
