"""A compiled function. Loading and running one needs neither JAX nor the function's source."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.lanes import frames, machine
from headrace.lanes.frames import Leaf, Words


@dataclass(frozen=True)
class Kernel:
    """Machine code that runs a function on a batch in lane layout (see `frames`).

    Threads may share a kernel, but each needs its own result of `bind`.
    """

    code: bytes  # an object file
    width: int  # lanes in a vector
    scratch_slots: int  # the working memory that a call needs
    operations: int  # scalar operations in the code, counting a loop's body once
    inputs: tuple[Leaf, ...]
    outputs: tuple[Leaf, ...]
    numbers: bytes = b""  # the tunable numbers, one word each

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the fields only, since linked code belongs to one process."""
        return Kernel, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def function(self) -> Any:
        """The ctypes entry point, linked on first use. `codegen.emit` gives its signature."""
        return machine.load(self.code, numbers=self.numbers)

    @cached_property
    def _input_slots(self) -> int:
        return frames.slot_count(self.inputs)

    @cached_property
    def _output_slots(self) -> int:
        return frames.slot_count(self.outputs)

    def bind(self, source: Words, target: Words) -> Callable[[], Words]:
        """Prepares a call that maps the first slots of each `source` frame to those of `target`.

        The call has its own scratch. It returns a word for each lane, which is nonzero if the lane
        was cut off in a `while` loop. The next call overwrites those words.
        """
        groups = len(source)
        for block, slots in ((source, self._input_slots), (target, self._output_slots)):
            fits = block.shape[::2] == (groups, self.width) and block.shape[1] >= slots
            if not (fits and block.flags.c_contiguous and block.dtype == np.int32):
                raise ValueError(f"frames of shape {block.shape} do not fit this kernel")
        stuck = np.zeros(groups * self.width, np.int32)
        scratch = frames.allocate(self.scratch_slots, self.width)
        # Each pointer keeps its array alive.
        pointers = [x.ctypes.data_as(ctypes.c_void_p) for x in (source, target, stuck, scratch)]
        sizes = groups, source.shape[1], target.shape[1]
        function = self.function

        def call() -> Words:
            if groups:
                stuck.fill(0)
                function(*pointers, *sizes)
            return stuck

        return call

    def run(self, source: Words, target: Words) -> NDArray[np.bool_]:
        """Runs once on frames. Returns which lanes were cut off in a `while` loop."""
        return self.bind(source, target)() != 0

    def run_rows(self, words: Words) -> tuple[Words, NDArray[np.bool_]]:
        """Runs once on [row, slot]. Returns the outputs likewise, and which rows were cut off."""
        source = frames.to_lanes(words, self.width)
        target = frames.allocate(len(source), self._output_slots, self.width)
        stuck = self.run(source, target)
        return frames.from_lanes(target, len(words)), stuck[: len(words)]

    def __call__(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        """Runs once on arrays with a leading batch axis, and returns such arrays."""
        words, stuck = self.run_rows(frames.to_words(self.inputs, arrays, len(arrays[0])))
        if stuck.any():
            raise RuntimeError(f"a while loop did not end for row {np.flatnonzero(stuck)[0]}")
        return frames.from_words(self.outputs, words)
