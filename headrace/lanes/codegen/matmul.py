"""Generates the loops that compute "matmul" nodes.

A large product as straight-line code would run only as fast as the core can fetch it. The loop
keeps one tile's sums in registers, and finds its operands in scratch through tables of offsets.
A Gram product's loop skips each row whose weight is zero in every lane.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from headrace.lanes.frames import Words
from headrace.lanes.ir.matmul import TILE_COLUMNS, TILE_ROWS, Matmul


def operand_tables(shape: Matmul, offsets: Sequence[int]) -> list[Words]:
    """Builds the tables that the loop reads, from each operand's byte offset in scratch."""
    first, second = np.split(np.array(offsets), [len(offsets) - shape.inner * shape.columns])
    right = second.reshape(shape.inner, shape.columns).T
    left = right if shape.is_gram else first.reshape(shape.rows, shape.inner)
    starts = np.array(list(shape.tiles)) * (TILE_ROWS, TILE_COLUMNS) * shape.inner
    weights = first[: shape.inner]  # read only by a Gram product
    tables = (_by_tile(left, TILE_ROWS), _by_tile(right, TILE_COLUMNS), weights, starts)
    return [table.astype(np.int32).ravel() for table in tables]


def call(shape: Matmul, tables: Sequence[str], result: str) -> str:
    """The instruction that runs the loop, given the addresses of its tables and its result."""
    function = "gram" if shape.is_gram else "matmul"
    arguments = ", ".join([*tables, result, f"i32 {len(shape.tiles)}", f"i32 {shape.inner}"])
    return f"call void @{function}(ptr %scratch, {arguments})"


def _by_tile(matrix: Words, size: int) -> Words:
    """Rearranges [n, inner] as [tile, inner, size], padded to whole tiles."""
    padded = np.pad(matrix, ((0, -len(matrix) % size), (0, 0)), "edge")
    return padded.reshape(-1, size, matrix.shape[1]).swapaxes(1, 2)


def definitions(types: dict[str, str]) -> str:
    """Defines `@matmul` and `@gram` in LLVM IR."""
    return _definition(types, is_gram=False) + _definition(types, is_gram=True)


def _load_operand(name: str, table: str, index: str, vector: str) -> str:
    """Code that loads `%name` from the offset in scratch that a table's entry gives."""
    return (
        f"%{name}.cell = getelementptr i32, ptr {table}, i32 {index}\n"
        f"%{name}.offset = load i32, ptr %{name}.cell\n"
        f"%{name}.at = getelementptr i8, ptr %scratch, i32 %{name}.offset\n"
        f"%{name} = load {vector}, ptr %{name}.at, align 4\n"
    )


def _definition(types: dict[str, str], is_gram: bool) -> str:
    """The function first lists the terms to sum (`sift`), and then sums them for each tile."""
    vector = types["F"]
    cells = list(product(range(TILE_ROWS), range(TILE_COLUMNS)))
    if is_gram:
        wanted = (
            _load_operand("weight", "%weights", "%row", vector)
            + f"%weighs = fcmp une {vector} %weight, zeroinitializer\n"
            f"%wanted = call i1 @llvm.vector.reduce.or.{types['b']}({types['B']} %weighs)"
        )
        right = _load_operand("w", "%weights", "%k", vector) + "".join(
            _load_operand(f"raw{j}", "%b.k", str(j), vector)
            + f"%b{j} = fmul {vector} %raw{j}, %w\n"
            for j in range(TILE_COLUMNS)
        )
    else:
        wanted = "%wanted = or i1 true, true"
        right = "".join(_load_operand(f"b{j}", "%b.k", str(j), vector) for j in range(TILE_COLUMNS))
    left = "".join(_load_operand(f"a{i}", "%a.k", str(i), vector) for i in range(TILE_ROWS))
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
  %a.k = getelementptr [{TILE_ROWS} x i32], ptr %a, i32 %k
  %b.k = getelementptr [{TILE_COLUMNS} x i32], ptr %b, i32 %k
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
