"""Generates a neural network's dense layer in lane layout. Its weights are data, not code."""

import math

import numpy as np
from numpy.typing import NDArray


class Dense:
    """Computes `x @ kernel + bias` a tile of outputs at a time, with the tile's sums in registers.

    All lanes share the weights. The layer writes `slots` outputs: its own, and then zeros up to a
    whole number of tiles.
    """

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        self.inputs = inputs
        self.tile = 16 if width == 16 else 8  # half of the registers of AVX-512, and of AVX2
        self.tiles = math.ceil(outputs / self.tile)
        self.slots = self.tiles * self.tile
        self.weights = np.zeros((self.tiles, 1 + inputs, self.tile), np.float32)
        self._width = width

    def set_weights(self, kernel: NDArray[np.float32], bias: NDArray[np.float32]) -> None:
        """Copies new weights in place, in the order in which the loop reads them."""
        matrix = np.zeros((1 + self.inputs, self.slots), np.float32)
        matrix[0, : len(bias)] = bias
        matrix[1:, : len(bias)] = kernel
        self.weights[...] = matrix.reshape(-1, self.tiles, self.tile).swapaxes(0, 1)

    def definition(self) -> str:
        """Defines `@dense(in, out, weights, inputs, tiles)`, for any layer of this width."""
        vector = f"<{self._width} x float>"
        outputs = range(self.tile)

        def broadcasts(name: str, row: str) -> str:
            return "\n".join(
                f"%{name}{n}.at = getelementptr float, ptr {row}, i64 {n}\n"
                f"%{name}{n}.one = load <1 x float>, ptr %{name}{n}.at, align 4\n"
                f"%{name}{n} = shufflevector <1 x float> %{name}{n}.one, <1 x float> poison, "
                f"<{self._width} x i32> zeroinitializer"
                for n in outputs
            )

        sums = "\n".join(f"%s{n} = phi {vector} [%b{n}, %tile], [%t{n}, %sum]" for n in outputs)
        products = "\n".join(
            f"%t{n} = call {vector} @llvm.fmuladd.v{self._width}f32"
            f"({vector} %x, {vector} %w{n}, {vector} %s{n})"
            for n in outputs
        )
        stores = "\n".join(
            f"%y{n} = getelementptr {vector}, ptr %y, i64 {n}\n"
            f"store {vector} %t{n}, ptr %y{n}, align 4"
            for n in outputs
        )
        return f"""
define internal void @dense(ptr %in, ptr %out, ptr %weights, i64 %inputs, i64 %tiles)
    noinline nounwind {{
entry:
  br label %tile
tile:
  %j = phi i64 [0, %entry], [%j.next, %tile.done]
  %bias = phi ptr [%weights, %entry], [%row.next, %tile.done]
  %y = phi ptr [%out, %entry], [%y.next, %tile.done]
  {broadcasts("b", "%bias")}
  %row.first = getelementptr float, ptr %bias, i64 {self.tile}
  br label %sum
sum:
  %k = phi i64 [0, %tile], [%k.next, %sum]
  %row = phi ptr [%row.first, %tile], [%row.next, %sum]
  {sums}
  %x.at = getelementptr {vector}, ptr %in, i64 %k
  %x = load {vector}, ptr %x.at, align 4
  {broadcasts("w", "%row")}
  {products}
  %row.next = getelementptr float, ptr %row, i64 {self.tile}
  %k.next = add i64 %k, 1
  %k.more = icmp ult i64 %k.next, %inputs
  br i1 %k.more, label %sum, label %tile.done
tile.done:
  {stores}
  %y.next = getelementptr {vector}, ptr %y, i64 {self.tile}
  %j.next = add i64 %j, 1
  %j.more = icmp ult i64 %j.next, %tiles
  br i1 %j.more, label %tile, label %exit
exit:
  ret void
}}
"""
