"""What each operation of a policy's graph computes on lanes, where a value is a list of scalars."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from headrace.lanes.ir import arithmetic, exponential, trigonometric
from headrace.lanes.ir.scalar import Scalar
from headrace.policies.graph import Node

Scalars = Sequence[Scalar]

_maximum = partial(arithmetic.maximum, np.dtype(np.float32))
_minimum = partial(arithmetic.minimum, np.dtype(np.float32))


def _comparison(name: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: a.op(name, b).select(1.0, 0.0)


def _sum(part: Scalars) -> Scalar:
    """Adds in pairs, which is more accurate than a running sum and has shorter chains."""
    half = len(part) // 2
    return _sum(part[:half]) + _sum(part[half:]) if half else part[0]


def _argmax(part: Scalars) -> Scalar:
    largest = part[0]
    position = largest.lift(0.0)
    for index, x in enumerate(part[1:], 1):
        position = (x > largest).select(float(index), position)
        largest = _maximum(largest, x)
    return position


ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    "add": Scalar.__add__,
    "subtract": Scalar.__sub__,
    "multiply": Scalar.__mul__,
    "divide": Scalar.__truediv__,
    "maximum": _maximum,
    "minimum": _minimum,
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "equal": _comparison("eq"),
    "where": lambda condition, a, b: (condition > 0.5).select(a, b),
    "abs": Scalar.__abs__,
    "relu": lambda x: (x < 0).select(0, x),
    "sqrt": lambda x: x.op("sqrt"),
    "floor": lambda x: x.op("floor"),
    "exp": exponential.exp,
    "log": exponential.log,
    "tanh": exponential.tanh,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
}
REDUCTIONS: dict[str, Callable[[Scalars], Scalar]] = {
    "sum": _sum,
    "max": lambda part: reduce(_maximum, part),
    "argmax": _argmax,
}


def compute(node: Node, operands: Sequence[Scalars]) -> Scalars:
    """The value of any node but a dense layer. An elementwise operand may hold just one scalar."""
    if node.operation == "take":
        return [operands[0][column] for column in node.columns]
    if node.operation == "concat":
        return [x for operand in operands for x in operand]
    if node.operation in REDUCTIONS:
        (row,) = operands
        length = len(row) // node.size
        parts = (row[start : start + length] for start in range(0, len(row), length))
        return list(map(REDUCTIONS[node.operation], parts))
    function = ELEMENTWISE[node.operation]
    return [function(*(x[index % len(x)] for x in operands)) for index in range(node.size)]
