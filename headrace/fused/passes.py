"""Generates the forward and the backward pass of an MLP, for one piece of a batch."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from headrace.fused import activations
from headrace.fused.activations import Elementwise
from headrace.fused.products import Matrix, Product
from headrace.lanes import machine
from headrace.lanes.codegen.templates import FLUSH_DENORMALS

BLOCK_ROWS = 64  # go through all the layers together
_BLOCKS_IN_A_PIECE = 2  # at least, since each piece sums the weights' gradients by itself
_MOST_PIECES = 8


class Shape(NamedTuple):
    """What a pass is compiled for."""

    rows: int  # a whole number of blocks
    widths: tuple[int, ...]  # of the input, then of each layer in whole vectors
    activation: str

    @property
    def pieces(self) -> int:
        """The parts that threads share. They depend on nothing else, so neither does a sum."""
        return max(1, min(_MOST_PIECES, self.rows // BLOCK_ROWS // _BLOCKS_IN_A_PIECE))


@dataclass
class Pass:
    """The code for one block of rows. Its buffers are the inputs, and then the outputs."""

    shape: Shape
    outputs: list[tuple[int, ...]] = field(default_factory=list)  # their shapes
    _buffers: int = 0
    _scratch_slots: int = 1
    _lines: list[str] = field(default_factory=list)

    @property
    def input_count(self) -> int:
        return self._buffers - len(self.outputs)

    def shared(self, width: int) -> Matrix:
        """The next input, which every block reads whole."""
        return self._next_buffer(width, "0", 0)

    def batch(self, width: int, is_output: bool = False) -> Matrix:
        """This block's rows of the next buffer."""
        if is_output:
            self.outputs.append((self.shape.rows, width))
        return self._next_buffer(width, "%block", BLOCK_ROWS)

    def private(self, rows: int, width: int) -> Matrix:
        """This piece's part of the next output."""
        self.outputs.append((self.shape.pieces, rows, width))
        return self._next_buffer(width, "%piece", rows)

    def _next_buffer(self, width: int, index: str, rows: int) -> Matrix:
        name = f"%buffer{self._buffers}"
        self._lines += [
            f"{name}.cell = getelementptr ptr, ptr %buffers, i64 {self._buffers}",
            f"{name}.data = load ptr, ptr {name}.cell",
            f"{name} = getelementptr [{rows * width} x float], ptr {name}.data, i64 {index}",
        ]
        self._buffers += 1
        return Matrix(name, width)

    def multiply(self, product: Product) -> None:
        self._lines += product.calls()

    def accumulate(self, total: Matrix, left: Matrix, right: Matrix, rows: int) -> None:
        """Adds `left @ right`, over this block's rows, to a piece's total."""
        label = f"sum{len(self._lines)}"
        first = Product(total, _ZEROS, _ONES, left, right, rows, BLOCK_ROWS, total.row_stride)
        self._lines.append(f"br i1 %is_first, label %{label}.first, label %{label}.later")
        for name, product in (("first", first), ("later", first._replace(start=total))):
            self._lines += [f"{label}.{name}:", *product.calls(), f"br label %{label}.done"]
        self._lines.append(f"{label}.done:")

    def map(self, function: Elementwise, source: Matrix, target: Matrix) -> None:
        self._scratch_slots = max(self._scratch_slots, function.kernel.scratch_slots)
        count = BLOCK_ROWS * source.row_stride
        self._lines.append(function.call(source.pointer, target.pointer, count))

    def definition(self) -> str:
        """Defines `@piece(buffers, piece)` in LLVM IR."""
        target = machine.native_target()
        flush = FLUSH_DENORMALS[target.architecture]
        longest_row = max(self.shape.widths) + target.width
        return _PIECE.format(
            longest_row=longest_row,
            ones=", ".join(["float 1.0"] * longest_row),
            scratch_words=self._scratch_slots * target.width,
            blocks=self.shape.rows // BLOCK_ROWS,
            pieces=self.shape.pieces,
            body="\n".join(self._lines),
            enter=flush.enter,
            leave=flush.leave,
        )


_ZEROS = Matrix("@zeros", 0)
_ONES = Matrix("@ones", 0)

_PIECE = """
@zeros = private constant [{longest_row} x float] zeroinitializer, align 64
@ones = private constant [{longest_row} x float] [{ones}], align 64

define internal void @piece(ptr %buffers, i64 %piece) nounwind {{
entry:
  %scratch = alloca [{scratch_words} x float], align 64
  {enter}
  %scaled = mul i64 %piece, {blocks}
  %scaled.next = add i64 %scaled, {blocks}
  %first = udiv i64 %scaled, {pieces}
  %end = udiv i64 %scaled.next, {pieces}
  br label %begin
begin:
  %block = phi i64 [%first, %entry], [%block.next, %advance]
  %is_first = icmp eq i64 %block, %first
  {body}
  br label %advance
advance:
  %block.next = add i64 %block, 1
  %more = icmp ult i64 %block.next, %end
  br i1 %more, label %begin, label %exit
exit:
  {leave}
  ret void
}}
"""


def forward(shape: Shape, keeps_hidden: bool) -> Pass:
    """From the input, the kernels and the biases, to each layer's output.

    Unless it `keeps_hidden`, only the last output means anything.
    """
    code = Pass(shape)
    input_width, *hidden_widths, output_width = shape.widths
    x = code.batch(input_width)
    kernels = [code.shared(width) for width in shape.widths[1:]]
    biases = [code.shared(0) for _ in kernels]
    hidden = [
        code.batch(width, is_output=True) if keeps_hidden else code.private(BLOCK_ROWS, width)
        for width in hidden_widths
    ]
    y = code.batch(output_width, is_output=True)
    for (source, target), kernel, bias in zip(
        pairwise([x, *hidden, y]), kernels, biases, strict=True
    ):
        sizes = BLOCK_ROWS, source.row_stride, target.row_stride
        code.multiply(Product(target, bias, _ONES, source, kernel, *sizes))
        if target is not y:
            code.map(activations.activation(shape.activation), target, target)
    return code


def backward(shape: Shape, input_gradient_width: int, wants_weights: bool) -> Pass:
    """From the input, the hidden layers, the transposed kernels and the output's gradient.

    Its outputs are scratch for each hidden layer, the input's gradient if that has a width, and if
    wanted each piece's gradient of each layer's kernel and bias.
    """
    code = Pass(shape)
    hidden_widths = shape.widths[1:-1]
    inputs = [code.batch(width) for width in shape.widths[:-1]]
    kernels = [code.shared(width) for width in (input_gradient_width, *hidden_widths)]
    output_gradient = code.batch(shape.widths[-1])
    gradients = [code.private(BLOCK_ROWS, width) for width in hidden_widths] + [output_gradient]
    for layer in range(len(hidden_widths), 0, -1):
        above = gradients[layer]
        below = gradients[layer - 1]
        sizes = BLOCK_ROWS, above.row_stride, below.row_stride
        code.map(activations.slope(shape.activation), inputs[layer], below)
        code.multiply(Product(below, _ZEROS, below, above, kernels[layer], *sizes))
    if input_gradient_width:
        input_gradient = code.batch(input_gradient_width, is_output=True)
        sizes = BLOCK_ROWS, gradients[0].row_stride, input_gradient_width
        code.multiply(Product(input_gradient, _ZEROS, _ONES, gradients[0], kernels[0], *sizes))
    if wants_weights:
        for source, gradient in zip(inputs, gradients, strict=True):
            rows = source.row_stride
            kernel_total = code.private(rows, gradient.row_stride)
            bias_total = code.private(1, gradient.row_stride)
            code.accumulate(kernel_total, source.transposed, gradient, rows)
            code.accumulate(bias_total, Matrix("@ones", 0, 0), gradient, 1)
    return code
