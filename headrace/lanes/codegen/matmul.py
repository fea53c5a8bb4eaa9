"""Large dense matrix products, as one small loop instead of thousands of nodes.

Straight-line code of that length runs only as fast as the core can fetch it. The loop works on
tiles whose sums fill the 16 registers of AVX2, and finds its operands in scratch through tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from headrace.lanes.frames import Words

_ROWS, _COLUMNS = 4, 3


@dataclass(frozen=True)
class Product:
    """[rows, inner] times [inner, columns]. Its operands are both of those, row by row.

    A Gram product is `A' diag(w) A`, and its operands are `w` and then `A`. It makes one triangle,
    and passes over each row of `A` whose weight is zero in every lane.
    """

    rows: int
    inner: int
    columns: int
    is_gram: bool = False

    @cached_property
    def _tiles(self) -> dict[tuple[int, int], int]:
        """The number of each tile that is made, by its row and column."""
        every = product(range(-(-self.rows // _ROWS)), range(-(-self.columns // _COLUMNS)))
        made = (t for t in every if not self.is_gram or t[1] * _COLUMNS < (t[0] + 1) * _ROWS)
        return {tile: number for number, tile in enumerate(made)}

    @property
    def result_slots(self) -> int:
        return len(self._tiles) * _ROWS * _COLUMNS

    def result_place(self, row: int, column: int) -> int:
        if self.is_gram and column > row:
            row, column = column, row
        tile = self._tiles[row // _ROWS, column // _COLUMNS]
        return (tile * _ROWS + row % _ROWS) * _COLUMNS + column % _COLUMNS

    def tables(self, offsets: Sequence[int]) -> list[Words]:
        """What the loop reads, from each operand's byte offset in scratch."""
        first, second = np.split(np.array(offsets), [len(offsets) - self.inner * self.columns])
        right = second.reshape(self.inner, self.columns).T
        left = right if self.is_gram else first.reshape(self.rows, self.inner)
        starts = np.array(list(self._tiles)) * (_ROWS, _COLUMNS) * self.inner
        weights = first[: self.inner]  # unread unless it is a Gram product
        tables = (_by_tile(left, _ROWS), _by_tile(right, _COLUMNS), weights, starts)
        return [table.astype(np.int32).ravel() for table in tables]

    def call(self, tables: Sequence[str], result: str) -> str:
        arguments = ", ".join([*tables, result, f"i32 {len(self._tiles)}", f"i32 {self.inner}"])
        return f"call void @{'gram' if self.is_gram else 'matmul'}(ptr %scratch, {arguments})"


def _by_tile(matrix: Words, size: int) -> Words:
    """[n, inner] as [tile, inner, size], padded to whole tiles."""
    padded = np.pad(matrix, ((0, -len(matrix) % size), (0, 0)), "edge")
    return padded.reshape(-1, size, matrix.shape[1]).swapaxes(1, 2)


def definitions(types: dict[str, str]) -> str:
    """`@matmul` and `@gram` in LLVM IR."""
    return _definition(types, is_gram=False) + _definition(types, is_gram=True)


def _operand(name: str, table: str, place: str, vector: str) -> str:
    return (
        f"%{name}.cell = getelementptr i32, ptr {table}, i32 {place}\n"
        f"%{name}.offset = load i32, ptr %{name}.cell\n"
        f"%{name}.at = getelementptr i8, ptr %scratch, i32 %{name}.offset\n"
        f"%{name} = load {vector}, ptr %{name}.at, align 4\n"
    )


def _definition(types: dict[str, str], is_gram: bool) -> str:
    vector, cells = types["F"], list(product(range(_ROWS), range(_COLUMNS)))
    if is_gram:
        wanted = (
            _operand("weight", "%weights", "%row", vector)
            + f"%weighs = fcmp une {vector} %weight, zeroinitializer\n"
            f"%wanted = call i1 @llvm.vector.reduce.or.{types['b']}({types['B']} %weighs)"
        )
        right = _operand("w", "%weights", "%k", vector) + "".join(
            _operand(f"raw{j}", "%b.k", str(j), vector) + f"%b{j} = fmul {vector} %raw{j}, %w\n"
            for j in range(_COLUMNS)
        )
    else:
        wanted = "%wanted = or i1 true, true"
        right = "".join(_operand(f"b{j}", "%b.k", str(j), vector) for j in range(_COLUMNS))
    left = "".join(_operand(f"a{i}", "%a.k", str(i), vector) for i in range(_ROWS))
    sums = "\n".join(
        f"%s{i}{j} = phi {vector} [zeroinitializer, %tile], [%t{i}{j}, %term]" for i, j in cells
    )
    products = "\n".join(
        f"%p{i}{j} = fmul contract {vector} %a{i}, %b{j}\n"
        f"%t{i}{j} = fadd contract {vector} %s{i}{j}, %p{i}{j}"
        for i, j in cells
    )
    stores = "\n".join(
        f"%c{n} = getelementptr {vector}, ptr %c, i64 {n}\n"
        f"store {vector} %s{i}{j}, ptr %c{n}, align 4"
        for n, (i, j) in enumerate(cells)
    )
    return f"""
define internal void @{"gram" if is_gram else "matmul"}(
    ptr %scratch, ptr %left, ptr %right, ptr %weights, ptr %starts, ptr %result,
    i32 %tiles, i32 %inner) noinline nounwind {{
entry:
  %terms = alloca i32, i32 %inner
  br label %sift
sift:
  %row = phi i32 [0, %entry], [%row.next, %sift]
  %kept = phi i32 [0, %entry], [%count, %sift]
  {wanted}
  %kept.at = getelementptr i32, ptr %terms, i32 %kept
  store i32 %row, ptr %kept.at
  %one = zext i1 %wanted to i32
  %count = add i32 %kept, %one
  %row.next = add i32 %row, 1
  %row.more = icmp ult i32 %row.next, %inner
  br i1 %row.more, label %sift, label %tile
tile:
  %n = phi i32 [0, %sift], [%n.next, %tile.done]
  %c = phi ptr [%result, %sift], [%c.next, %tile.done]
  %a.start.at = getelementptr [2 x i32], ptr %starts, i32 %n, i32 0
  %b.start.at = getelementptr [2 x i32], ptr %starts, i32 %n, i32 1
  %a.start = load i32, ptr %a.start.at
  %b.start = load i32, ptr %b.start.at
  %a = getelementptr i32, ptr %left, i32 %a.start
  %b = getelementptr i32, ptr %right, i32 %b.start
  br label %sum
sum:
  %m = phi i32 [0, %tile], [%m.next, %term]
  {sums}
  %m.more = icmp ult i32 %m, %count
  br i1 %m.more, label %term, label %tile.done
term:
  %k.at = getelementptr i32, ptr %terms, i32 %m
  %k = load i32, ptr %k.at
  %a.k = getelementptr [{_ROWS} x i32], ptr %a, i32 %k
  %b.k = getelementptr [{_COLUMNS} x i32], ptr %b, i32 %k
  {right}
  {left}
  {products}
  %m.next = add i32 %m, 1
  br label %sum
tile.done:
  {stores}
  %c.next = getelementptr {vector}, ptr %c, i64 {len(cells)}
  %n.next = add i32 %n, 1
  %n.more = icmp ult i32 %n.next, %tiles
  br i1 %n.more, label %tile, label %exit
exit:
  ret void
}}
"""
