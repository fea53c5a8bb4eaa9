"""Generates glue code in LLVM IR, which calls kernels and moves data between their frames."""

import ctypes
import itertools
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from headrace.lanes import frames
from headrace.lanes.codegen.dense import Dense
from headrace.lanes.kernel import Kernel

Pointer = str  # an LLVM value of type `ptr`


class Routine:
    """Collects instructions, and the functions that they call, for a caller to put in its own loop.

    The code refers to arrays and kernels by address, so it is valid in this process only. The
    routine keeps them alive, and must itself be kept for as long as the code is run.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._lines: list[str] = []
        self._definitions: dict[str, str] = {}
        self._kept: list[object] = []
        self._name_numbers = itertools.count()
        # One vector. A kernel sets the lanes that it cuts off in a loop, and never clears one.
        self.stuck = self.address(frames.allocate(width))

    def take_instructions(self) -> str:
        """Returns the instructions written since the last call, and forgets them."""
        text = "\n".join(self._lines)
        self._lines.clear()
        return text

    def definitions(self) -> str:
        """The functions that the instructions call."""
        return "\n".join(self._definitions.values())

    def address(self, array: NDArray[Any]) -> Pointer:
        """A pointer to an array's data."""
        self._kept.append(array)
        return f"inttoptr (i64 {array.ctypes.data} to ptr)"

    def new_frame(self, slots: int) -> Pointer:
        """Allocates a frame of zeros."""
        return self.address(frames.allocate(slots, self._width))

    def word(self, pointer: Pointer, index: int) -> Pointer:
        """Advances a pointer by `index` words."""
        name = f"%word{next(self._name_numbers)}"
        self._lines.append(f"{name} = getelementptr i32, ptr {pointer}, i64 {index}")
        return name

    def slot(self, frame: Pointer, index: int) -> Pointer:
        """Advances a pointer by `index` slots."""
        return self.word(frame, index * self._width)

    def call(self, kernel: Kernel, source: Pointer, target: Pointer, groups: int = 1) -> None:
        """Runs a kernel on `groups` consecutive frames."""
        self._kept.append(kernel)
        entry = ctypes.cast(kernel.function, ctypes.c_void_p).value
        pointers = source, target, self.stuck, self.new_frame(kernel.scratch_slots)
        sizes = groups, frames.slot_count(kernel.inputs), frames.slot_count(kernel.outputs)
        self._call(f"inttoptr (i64 {entry} to ptr)", pointers, sizes)

    def dense(self, layer: Dense, source: Pointer, target: Pointer) -> None:
        """Runs a dense layer on one frame."""
        self._definitions["@dense"] = layer.definition()
        pointers = source, target, self.address(layer.weights)
        self._call("@dense", pointers, (layer.inputs, layer.tiles))

    def copy(self, source: Pointer, target: Pointer, slots: int, stride: int | None = None) -> None:
        """Copies whole slots. In the target they are consecutive, or `stride` words apart."""
        self._copy(self._width, source, target, slots, stride or self._width)

    def join(self, parts: Iterable[tuple[Pointer, int]], target: Pointer) -> None:
        """Copies runs of slots, each given by its start and its length, one after another."""
        start = 0
        for source, slots in parts:
            self.copy(source, self.slot(target, start), slots)
            start += slots

    def copy_lane(self, source: Pointer, target: Pointer, slots: int) -> None:
        """Copies one lane of each slot. Both pointers point at that lane of the first slot."""
        self._copy(1, source, target, slots, self._width)

    def prefetch(self, pointer: Pointer, words: int) -> None:
        """Prefetches memory that will soon be written."""
        self._definitions["@prefetch"] = _PREFETCH
        self._call("@prefetch", (pointer,), (words,))

    def to_rows(self, frame: Pointer, rows: Pointer, slots: int, stride: int) -> None:
        """Transposes a frame to one row for each lane. The rows start `stride` words apart."""
        for first in range(0, slots, self._width):
            shape = min(self._width, slots - first), self._width
            pointers = self.slot(frame, first), self.word(rows, first)
            self._transpose(shape, pointers, (self._width, stride))

    def to_lanes(self, rows: Pointer, frame: Pointer, slots: int, stride: int) -> None:
        """The inverse of `to_rows`."""
        for first in range(0, slots, self._width):
            shape = self._width, min(self._width, slots - first)
            pointers = self.word(rows, first), self.slot(frame, first)
            self._transpose(shape, pointers, (stride, self._width))

    def _call(self, function: str, pointers: Iterable[Pointer], sizes: Iterable[int]) -> None:
        arguments = [f"ptr {pointer}" for pointer in pointers] + [f"i64 {size}" for size in sizes]
        self._lines.append(f"call void {function}({', '.join(arguments)})")

    def _copy(self, words: int, source: Pointer, target: Pointer, slots: int, stride: int) -> None:
        if slots:
            name = f"@copy{words}"
            self._definitions[name] = _COPY.format(name=name, words=words)
            self._call(name, (source, target), (self._width, stride, slots))

    def _transpose(
        self, shape: tuple[int, int], pointers: tuple[Pointer, Pointer], strides: tuple[int, int]
    ) -> None:
        name = "@transpose{}x{}".format(*shape)
        if name not in self._definitions:
            self._definitions[name] = _transpose_definition(name, *shape, self._width)
        self._call(name, pointers, strides)


_PREFETCH = """
define internal void @prefetch(ptr %first, i64 %words) noinline nounwind {
entry:
  br label %line
line:
  %n = phi i64 [0, %entry], [%n.next, %line]
  %at = getelementptr i32, ptr %first, i64 %n
  call void @llvm.prefetch.p0(ptr %at, i32 1, i32 3, i32 1)
  %n.next = add i64 %n, 16
  %more = icmp ult i64 %n.next, %words
  br i1 %more, label %line, label %exit
exit:
  ret void
}
"""

_COPY = """
define internal void {name}(ptr %in, ptr %out, i64 %in_stride, i64 %out_stride, i64 %count)
    noinline nounwind {{
entry:
  br label %copy
copy:
  %n = phi i64 [0, %entry], [%n.next, %copy]
  %from = phi ptr [%in, %entry], [%from.next, %copy]
  %to = phi ptr [%out, %entry], [%to.next, %copy]
  %words = load <{words} x i32>, ptr %from, align 4
  store <{words} x i32> %words, ptr %to, align 4
  %from.next = getelementptr i32, ptr %from, i64 %in_stride
  %to.next = getelementptr i32, ptr %to, i64 %out_stride
  %n.next = add i64 %n, 1
  %more = icmp ult i64 %n.next, %count
  br i1 %more, label %copy, label %exit
exit:
  ret void
}}
"""


def _transpose_definition(name: str, rows: int, columns: int, width: int) -> str:
    """Defines a function that transposes a block of up to `width` by `width` words, in registers.

    Each round interleaves the first half of the vectors with the second. After log2(width) rounds,
    every word's row and column have changed places.
    """
    lines: list[str] = []

    def write(instruction: str) -> str:
        lines.append(f"%v{len(lines)} = {instruction}")
        return f"%v{len(lines) - 1}"

    def shuffle(size: int, a: str, b: str, order: Iterable[int]) -> str:
        indices = [f"i32 {n}" for n in order]
        mask = f"<{len(indices)} x i32> <{', '.join(indices)}>"
        return write(f"shufflevector <{size} x i32> {a}, <{size} x i32> {b}, {mask}")

    def row_address(side: str, row: int) -> str:
        offset = write(f"mul i64 %{side}_stride, {row}")
        return write(f"getelementptr i32, ptr %{side}, i64 {offset}")

    vectors = ["poison"] * width
    for row in range(rows):
        loaded = write(f"load <{columns} x i32>, ptr {row_address('in', row)}, align 4")
        vectors[row] = shuffle(columns, loaded, "poison", (min(n, columns) for n in range(width)))
    half = width // 2
    for _ in range(half.bit_length()):
        vectors = [
            shuffle(width, a, b, (start + n // 2 + n % 2 * width for n in range(width)))
            for a, b in zip(vectors[:half], vectors[half:], strict=True)
            for start in (0, half)
        ]
    for column in range(columns):
        stored = shuffle(width, vectors[column], "poison", range(rows))
        address = row_address("out", column)
        lines.append(f"store <{rows} x i32> {stored}, ptr {address}, align 4")
    header = f"define internal void {name}(ptr %in, ptr %out, i64 %in_stride, i64 %out_stride)"
    return "\n".join([f"{header} noinline nounwind {{", *lines, "ret void", "}"])
