"""Generates matrix products, as calls of loops that keep a tile of the result in registers."""

import ctypes
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from headrace.lanes import machine


class Matrix(NamedTuple):
    """Float32 numbers in memory. The strides count numbers, and 0 repeats a row."""

    pointer: str  # an LLVM value
    row_stride: int
    column_stride: int = 1  # only the left side of a product may have another
    offset: int = 0

    def at(self, row: int, column: int) -> "Matrix":
        """The part that starts at this element."""
        offset = self.offset + row * self.row_stride + column * self.column_stride
        return self._replace(offset=offset)

    @property
    def transposed(self) -> "Matrix":
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)


class Product(NamedTuple):
    """`result = (start + left @ right) * factor`. `start` or `factor` may be `result` itself."""

    result: Matrix
    start: Matrix
    factor: Matrix
    left: Matrix
    right: Matrix
    rows: int
    inner: int
    columns: int  # a whole number of vectors

    def calls(self) -> Iterator[str]:
        """The LLVM instructions that compute it, a panel of columns at a time."""
        width = machine.native_target().width
        # AVX-512 has 32 registers, and AVX2 has 16.
        most_vectors, accumulators = (4, 16) if width == 16 else (2, 12)
        column = 0
        while column < self.columns:
            vectors = most_vectors
            while column + vectors * width > self.columns:
                vectors //= 2
            tile_rows = min(8, accumulators // vectors)
            tiles, spare_rows = divmod(self.rows, tile_rows)
            if tiles:
                yield self._call(0, column, tile_rows, vectors, tiles)
            if spare_rows:
                yield self._call(tiles * tile_rows, column, spare_rows, vectors, 1)
            column += vectors * width

    def _call(self, row: int, column: int, tile_rows: int, vectors: int, tiles: int) -> str:
        matrices = [each.at(row, column) for each in (self.result, self.start, self.factor)]
        matrices += [self.left.at(row, 0), self.right.at(0, column)]
        arguments = [
            f"ptr {each.pointer}, i64 {each.offset}, i64 {each.row_stride}" for each in matrices
        ]
        arguments += [f"i64 {size}" for size in (self.left.column_stride, tiles, self.inner)]
        return f"call void {address_of(_panel(tile_rows, vectors))}({', '.join(arguments)})"


def address_of(function: Any) -> str:
    """A ctypes function as an LLVM value."""
    return f"inttoptr (i64 {ctypes.cast(function, ctypes.c_void_p).value} to ptr)"


@cache
def _panel(tile_rows: int, vectors: int) -> Any:
    target = machine.native_target()
    return machine.load(machine.assemble(_panel_ir(tile_rows, vectors, target.width), target))


def _panel_ir(tile_rows: int, vectors: int, width: int) -> str:
    """A loop over tiles of rows, around a loop over the inner axis."""
    vector = f"<{width} x float>"
    cells = list(product(range(tile_rows), range(vectors)))
    by_row = ("result", "start", "factor", "left")
    parameters = [f"ptr %{m}, i64 %{m}.offset, i64 %{m}.stride" for m in (*by_row, "right")]

    def row_pointers(m: str) -> str:
        return "\n".join(
            f"%{m}{i}.from = mul i64 %row{i}, %{m}.stride\n"
            f"%{m}{i}.at = add i64 %{m}{i}.from, %{m}.offset\n"
            f"%{m}{i} = getelementptr float, ptr %{m}, i64 %{m}{i}.at"
            for i in range(tile_rows)
        )

    def load(name: str, row: str, j: int) -> str:
        return (
            f"%{name}.at = getelementptr {vector}, ptr %{row}, i64 {j}\n"
            f"%{name} = load {vector}, ptr %{name}.at, align 4"
        )

    begin = [f"%row{i} = add i64 %row, {i}" for i in range(tile_rows)]
    begin += [row_pointers("start"), row_pointers("left")]
    begin += [load(f"s{i}.{j}", f"start{i}", j) for i, j in cells]
    step = [f"%sum{i}.{j} = phi {vector} [%s{i}.{j}, %tile], [%t{i}.{j}, %step]" for i, j in cells]
    step += [load(f"b{j}", "b", j) for j in range(vectors)]
    for i in range(tile_rows):
        step += [
            f"%a{i}.at = getelementptr float, ptr %left{i}, i64 %a.column",
            f"%a{i}.one = load <1 x float>, ptr %a{i}.at, align 4",
            f"%a{i} = shufflevector <1 x float> %a{i}.one, <1 x float> poison, "
            f"<{width} x i32> zeroinitializer",
        ]
        step += [
            f"%t{i}.{j} = call {vector} @llvm.fmuladd.v{width}f32"
            f"({vector} %a{i}, {vector} %b{j}, {vector} %sum{i}.{j})"
            for j in range(vectors)
        ]
    end = [row_pointers("factor"), row_pointers("result")]
    for i, j in cells:
        end += [
            load(f"f{i}.{j}", f"factor{i}", j),
            f"%c{i}.{j} = fmul {vector} %t{i}.{j}, %f{i}.{j}",
            f"%c{i}.{j}.at = getelementptr {vector}, ptr %result{i}, i64 {j}",
            f"store {vector} %c{i}.{j}, ptr %c{i}.{j}.at, align 4",
        ]
    return _PANEL.format(
        parameters=", ".join(parameters),
        begin="\n".join(begin),
        step="\n".join(step),
        end="\n".join(end),
        tile_rows=tile_rows,
    )


_PANEL = """
define void @kernel({parameters}, i64 %left.step, i64 %tiles, i64 %inner) nounwind {{
entry:
  %b.first = getelementptr float, ptr %right, i64 %right.offset
  br label %tile
tile:
  %n = phi i64 [0, %entry], [%n.next, %tile.done]
  %row = mul i64 %n, {tile_rows}
  {begin}
  br label %step
step:
  %k = phi i64 [0, %tile], [%k.next, %step]
  %a.column = phi i64 [0, %tile], [%a.column.next, %step]
  %b = phi ptr [%b.first, %tile], [%b.next, %step]
  {step}
  %a.column.next = add i64 %a.column, %left.step
  %b.next = getelementptr float, ptr %b, i64 %right.stride
  %k.next = add i64 %k, 1
  %k.more = icmp ult i64 %k.next, %inner
  br i1 %k.more, label %step, label %tile.done
tile.done:
  {end}
  %n.next = add i64 %n, 1
  %n.more = icmp ult i64 %n.next, %tiles
  br i1 %n.more, label %tile, label %exit
exit:
  ret void
}}
"""
