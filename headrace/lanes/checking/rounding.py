"""How far float32's roundings can move a row's results, measured by running its neighbours."""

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
NUDGES = (2e-7, 1e-6, 1e-5)  # relative sizes, tried in turn on XLA

# On lanes, neighbours cost little. Each try's relative size, and how many neighbours it has:
_KERNEL_TRIES = ((2e-7, 16), (2e-7, 48), (5e-7, 192))
_NOISY_TRIES = ((2e-7, 32), (2e-7, 64), (2e-7, 160), (5e-7, 768), (1e-6, 3072))
_EPSILON = np.finfo(np.float32).eps


def within(value: Any, low: Any, high: Any) -> Any:
    """Whether `value` lies between the two. Only finite floats get any slack."""
    if value.dtype.kind != "f":
        return (low <= value) & (value <= high)
    with np.errstate(all="ignore"):
        slack = TOLERANCE * (1 + np.maximum(abs(low), abs(high))) + (high - low)
        near = np.isfinite(slack) & (low - slack <= value) & (value <= high + slack)
    return near | (value == low) | (value == high) | (np.isnan(value) & np.isnan(low))


class Span:
    """The least and greatest finite value that each element of one output has taken."""

    def __init__(self) -> None:
        self._bounds: list[NDArray[Any]] = []

    def widen(self, values: NDArray[Any]) -> None:
        seen = np.concatenate([*self._bounds, values])
        if seen.dtype.kind == "f":
            seen = np.where(np.isfinite(seen), seen, np.float32("nan"))
        self._bounds = [np.stack([np.fmin.reduce(seen), np.fmax.reduce(seen)])]

    def holds(self, value: Any) -> Any:
        return within(value, *self._bounds[0]) & np.isfinite(value)


class Sides:
    """A kernel and its program's reference, with 1 for each tunable factor of 0.

    Such a factor would hide its term from a check whose verdict must outlast the next edit.
    Each `*_neighbours` method takes one row, and yields the outputs of more and more neighbours.
    """

    def __init__(self, program: Program, kernel: Kernel, report: Callable[[str], None]) -> None:
        self._program = program
        self._report = report
        self._rng = np.random.default_rng(0)
        self._kernel = self._with_unit_factors(kernel)
        report("compiling the reference on XLA")
        self.on_xla = program.reference_with_unit_factors

    def _with_unit_factors(self, kernel: Kernel) -> Kernel:
        if not (places := self._program.tunables.zero_factors):
            return kernel
        numbers = np.frombuffer(kernel.numbers, np.float32).copy()
        numbers[places] += 1
        return replace(kernel, numbers=numbers.tobytes())

    def on_lanes(self, inputs: Arrays) -> Arrays:
        return _run(self._kernel, inputs)

    def nudged_on_xla(self, inputs: Arrays, size: float = NUDGES[0]) -> Arrays:
        return self.on_xla.nudged(inputs, np.full(len(inputs[0]), size), self._rng)

    def kernel_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        """Nudging the inputs draws every later rounding afresh."""
        if any(array.dtype.kind == "f" for array in row):
            for size, count in _KERNEL_TRIES:
                yield self.on_lanes(self._nudged(row, size, count))

    def noisy_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        """Fusing a product with a sum can break an exact tie, which no nudge of an input does.

        So these come from a build in which each product is off by a random rounding, or by none.
        """
        for size, count in _NOISY_TRIES:
            errors = self._rng.uniform(-_EPSILON, _EPSILON, (count, self._noisy.inputs[-1].size))
            shares = self._rng.choice([0, 0.1, 1], (count, 1))
            errors *= self._rng.random(errors.shape) < shares
            yield _run(self._noisy, [*self._nudged(row, size, count), errors])

    def with_and_without_noise(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """The outputs of the build with random roundings, and of that same build with none."""
        shape = len(inputs[0]), self._noisy.inputs[-1].size
        errors = self._rng.uniform(-_EPSILON, _EPSILON, shape)
        return _run(self._noisy, [*inputs, errors]), _run(self._noisy, [*inputs, 0 * errors])

    def xla_neighbours(self, row: Arrays) -> Iterator[Arrays]:
        for size in NUDGES:
            copies = [np.broadcast_to(array, (BATCH, *array.shape)) for array in row]
            yield self.nudged_on_xla(copies, size)

    @cached_property
    def _noisy(self) -> Kernel:
        self._report("building a kernel with random roundings")
        return self._with_unit_factors(self._program.noisy_kernel)

    def _nudged(self, row: Arrays, size: float, count: int) -> Arrays:
        """Copies in which every float has moved, but for whole numbers, which are often flags."""

        def copies_of(array: NDArray[Any]) -> NDArray[Any]:
            copies = np.broadcast_to(array, (count, *array.shape))
            if array.dtype.kind != "f":
                return copies
            draws = self._rng.uniform(-1, 1, copies.shape)
            with np.errstate(all="ignore"):
                moved = copies * (1 + np.copysign(_EPSILON, draws) + size * draws)
                return np.where(array == np.rint(array), copies, moved).astype(np.float32)

        return list(map(copies_of, row))


def _run(kernel: Kernel, inputs: Arrays) -> Arrays:
    """A row that is stuck in a loop gives what it has so far, and is judged by that."""
    words = frames.to_words(kernel.inputs, inputs, len(inputs[0]))
    return frames.from_words(kernel.outputs, kernel.run_rows(words)[0])
