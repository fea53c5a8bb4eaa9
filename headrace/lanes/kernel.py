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
    code: bytes  # an object file
    width: int
    scratch_slots: int
    operations: int
    inputs: tuple[Leaf, ...]
    outputs: tuple[Leaf, ...]
    numbers: bytes = b""  # the tunable ones, a word each

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def function(self) -> Any:
        return machine.load(self.code, numbers=self.numbers)

    @cached_property
    def _slots(self) -> tuple[int, int]:
        return frames.slot_count(self.inputs), frames.slot_count(self.outputs)

    def bind(self, source: Words, target: Words) -> Callable[[], Words]:
        """A call that reads the first slots of each `source` frame, and writes those of `target`.

        It has its own scratch. It returns a word for each lane, which is set if that was cut off in
        a `while` loop, and holds until the next call.
        """
        groups = len(source)
        for block, slots in zip((source, target), self._slots, strict=True):
            fits = block.shape[::2] == (groups, self.width) and block.shape[1] >= slots
            if not (fits and block.flags.c_contiguous and block.dtype == np.int32):
                raise ValueError(f"frames of shape {block.shape} do not fit this kernel")
        stuck = np.zeros(groups * self.width, np.int32)
        blocks = source, target, stuck, frames.allocate(self.scratch_slots, self.width)
        pointers = [block.ctypes.data_as(ctypes.c_void_p) for block in blocks]  # they keep them
        function, sizes = self.function, (groups, source.shape[1], target.shape[1])

        def call() -> Words:
            if groups:
                stuck.fill(0)
                function(*pointers, *sizes)
            return stuck

        return call

    def run(self, source: Words, target: Words) -> NDArray[np.bool_]:
        return self.bind(source, target)() != 0

    def run_rows(self, words: Words) -> tuple[Words, NDArray[np.bool_]]:
        """`run`, from [row, slot] to [row, slot]."""
        source = frames.to_lanes(words, self.width)
        target = frames.allocate(len(source), self._slots[1], self.width)
        stuck = self.run(source, target)
        return frames.from_lanes(target, len(words)), stuck[: len(words)]

    def __call__(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        """Arrays with a leading batch axis in, and out."""
        words, stuck = self.run_rows(frames.to_words(self.inputs, arrays, len(arrays[0])))
        if stuck.any():
            raise RuntimeError(f"a while loop did not end for row {np.flatnonzero(stuck)[0]}")
        return frames.from_words(self.outputs, words)
