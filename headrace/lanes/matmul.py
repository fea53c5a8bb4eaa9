"""Large dense matrix products, as one small loop instead of thousands of nodes.

Straight-line code of that length runs only as fast as the core can fetch it. The loop works on
tiles whose sums fill the 16 registers of AVX2, and finds its operands in scratch through tables.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

_ROWS, _COLUMNS = 4, 3


class Product(NamedTuple):
    """[rows, inner] times [inner, columns], with all three matrices padded to whole tiles."""

    rows: int
    inner: int
    columns: int

    @property
    def tiles(self) -> tuple[int, int]:
        return -(-self.rows // _ROWS), -(-self.columns // _COLUMNS)

    @property
    def result_slots(self) -> int:
        return self.tiles[0] * _ROWS * self.tiles[1] * _COLUMNS

    def in_order(self, operands: Sequence[int]) -> tuple[list[int], list[int]]:
        """Both operands, given row by row, in the order that the loop reads them."""
        left, right = np.split(np.array(operands), [self.rows * self.inner])
        sides = (left.reshape(self.rows, -1), _ROWS), (right.reshape(self.inner, -1).T, _COLUMNS)
        padded = [(np.pad(x, ((0, -len(x) % size), (0, 0)), "edge"), size) for x, size in sides]
        a, b = (x.reshape(-1, size, self.inner).swapaxes(1, 2).ravel() for x, size in padded)
        return a.tolist(), b.tolist()

    def result_place(self, row: int, column: int) -> int:
        tile = row // _ROWS * self.tiles[1] + column // _COLUMNS
        return (tile * _ROWS + row % _ROWS) * _COLUMNS + column % _COLUMNS


def definition(vector: str) -> str:
    """`@matmul(scratch, left, right, result, row tiles, column tiles, inner)` in LLVM IR.

    `left` and `right` are tables of byte offsets into scratch.
    """
    cells = list(product(range(_ROWS), range(_COLUMNS)))

    def loads(name: str, count: int) -> str:
        return "\n".join(
            f"%{name}{n}.cell = getelementptr i32, ptr %{name}.k, i64 {n}\n"
            f"%{name}{n}.offset = load i32, ptr %{name}{n}.cell\n"
            f"%{name}{n}.at = getelementptr i8, ptr %scratch, i32 %{name}{n}.offset\n"
            f"%{name}{n} = load {vector}, ptr %{name}{n}.at, align 4"
            for n in range(count)
        )

    sums = "\n".join(
        f"%s{i}{j} = phi {vector} [zeroinitializer, %tile], [%t{i}{j}, %sum]" for i, j in cells
    )
    products = "\n".join(
        f"%p{i}{j} = fmul contract {vector} %a{i}, %b{j}\n"
        f"%t{i}{j} = fadd contract {vector} %s{i}{j}, %p{i}{j}"
        for i, j in cells
    )
    stores = "\n".join(
        f"%c{n} = getelementptr {vector}, ptr %c, i64 {n}\n"
        f"store {vector} %t{i}{j}, ptr %c{n}, align 4"
        for n, (i, j) in enumerate(cells)
    )
    return f"""
define internal void @matmul(ptr %scratch, ptr %left, ptr %right, ptr %result,
                             i64 %rows, i64 %columns, i64 %inner) noinline nounwind {{
entry:
  br label %row
row:
  %i = phi i64 [0, %entry], [%i.next, %row.done]
  %a = phi ptr [%left, %entry], [%a.next, %row.done]
  %c.row = phi ptr [%result, %entry], [%c.next, %row.done]
  br label %tile
tile:
  %j = phi i64 [0, %row], [%j.next, %tile.done]
  %b = phi ptr [%right, %row], [%b.next, %tile.done]
  %c = phi ptr [%c.row, %row], [%c.next, %tile.done]
  br label %sum
sum:
  %k = phi i64 [0, %tile], [%k.next, %sum]
  %a.k = phi ptr [%a, %tile], [%a.next, %sum]
  %b.k = phi ptr [%b, %tile], [%b.next, %sum]
  {sums}
  {loads("b", _COLUMNS)}
  {loads("a", _ROWS)}
  {products}
  %a.next = getelementptr i32, ptr %a.k, i64 {_ROWS}
  %b.next = getelementptr i32, ptr %b.k, i64 {_COLUMNS}
  %k.next = add i64 %k, 1
  %k.more = icmp ult i64 %k.next, %inner
  br i1 %k.more, label %sum, label %tile.done
tile.done:
  {stores}
  %c.next = getelementptr {vector}, ptr %c, i64 {len(cells)}
  %j.next = add i64 %j, 1
  %j.more = icmp ult i64 %j.next, %columns
  br i1 %j.more, label %tile, label %row.done
row.done:
  %i.next = add i64 %i, 1
  %i.more = icmp ult i64 %i.next, %rows
  br i1 %i.more, label %row, label %exit
exit:
  ret void
}}
"""
