"""Scalar arithmetic for each of JAX's dtypes, with XLA's results in the corner cases.

A node's kind does not tell signed from unsigned or narrow integers, so these take the dtype first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.ir.ops import Kind
from headrace.lanes.ir.scalar import Scalar

DType = np.dtype[Any]
BinaryOp = Callable[[DType, Scalar, Scalar], Scalar]

NARROW = ("int8", "uint8", "int16", "uint16")  # held in 32 bits, and wrapped after each equation
_KINDS: dict[str, Kind] = {
    "float32": "f",
    "bool": "b",
    **dict.fromkeys(("int32", "uint32", "key<fry>", *NARROW), "i"),
}


def kind_of(dtype: DType) -> Kind:
    """The kind of node that holds this dtype. Raises `UnsupportedOperation` if none does."""
    if dtype.name not in _KINDS:
        raise UnsupportedOperation(f"values of type {dtype.name}")
    return _KINDS[dtype.name]


def less(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "b":
        return ~a & b
    return a.op("ult", b) if dtype == np.uint32 else a < b


def less_equal(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    return a.op("le", b) if a.kind == "f" else ~less(dtype, b, a)


def _extreme(largest: bool, dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    is_uniform = a.graph.uniform[a.node]
    if a.constant is not None or (is_uniform and b.constant is None):
        a, b = b, a  # a constant or tunable limit goes second
    if a.kind != "f":
        b_wins = less(dtype, a, b) if largest else less(dtype, b, a)
        return b_wins.select(b, a)
    if not largest:
        return a.op("min", b)
    # A lower limit of 0 turns -0 into 0, as in XLA. That matters if the result is a divisor.
    if b.constant is None:
        return b.op("max", a)
    if b.constant == 0 and not np.signbit(b.constant):
        return a.op("le", b).select(b, a)
    return a.op("max", b)


maximum = partial(_extreme, True)
minimum = partial(_extreme, False)


def add(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    return a | b if a.kind == "b" else a + b


def _masked_product(mask: Scalar, x: Scalar) -> Scalar | None:
    """`mask * x` as a select, if `mask` is a boolean that was converted to 0 or 1.

    A tunable number in place of the 1 counts too, since `flag * 1.0` makes one.
    """
    graph = mask.graph
    if graph.ops[mask.node] != "select":
        return None
    condition, if_true, if_false = (Scalar(graph, node) for node in graph.args[mask.node])
    if if_false.constant == 0 and (if_true.constant == 1 or if_true.node in graph.numbers):
        return condition.select(if_true * x, 0)
    if if_true.constant == 0 and (if_false.constant == 1 or if_false.node in graph.numbers):
        return condition.select(0, if_false * x)
    return None


def multiply(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    """`a * b`. As in XLA, a mask that is off gives 0 even against NaN or infinity."""
    if a.kind == "b":
        return a & b
    for mask, x in ((a, b), (b, a)):
        product = _masked_product(mask, x)
        if product is not None:
            return product
    return a * b


def divide(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    """`a / b`. An integer division never traps, and gives all ones for a divisor of 0."""
    if a.kind == "f":
        return a / b
    by_zero = b.equals(0)
    if dtype == np.uint32:
        return by_zero.select(-1, a.op("udiv", by_zero.select(1, b)))
    would_trap = by_zero | (a.equals(-(2**31)) & b.equals(-1))
    return by_zero.select(-1, a.op("sdiv", would_trap.select(1, b)))


def remainder(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    return a.op("rem", b) if a.kind == "f" else a - divide(dtype, a, b) * b


def sign(dtype: DType, x: Scalar) -> Scalar:
    zero = x.lift(0)
    return less(dtype, zero, x).select(1, less(dtype, x, zero).select(-1, x))


def wrap(dtype: DType, x: Scalar) -> Scalar:
    """Truncates `x` to an integer dtype, and extends it to 32 bits again."""
    spare_bits = 32 - 8 * dtype.itemsize
    return (x << spare_bits).op("ashr" if dtype.kind == "i" else "lshr", spare_bits)


def zero_extend(dtype: DType, x: Scalar) -> Scalar:
    return wrap(np.dtype(f"u{dtype.itemsize}"), x)


def shift_logical(op: str, dtype: DType, x: Scalar, amount: Scalar) -> Scalar:
    """Shifts by "shl" or "lshr". An amount of 32 or more gives 0."""
    x = zero_extend(dtype, x)
    in_range = amount.op("ult", 32)
    return in_range.select(x.op(op, amount & 31), 0)


def shift_right_arithmetic(dtype: DType, x: Scalar, amount: Scalar) -> Scalar:
    """An amount of 32 or more gives the sign in every bit."""
    x = wrap(np.dtype(f"i{dtype.itemsize}"), x)
    in_range = amount.op("ult", 32)
    return x.op("ashr", in_range.select(amount, 31))


def convert(source: DType, target: DType, x: Scalar) -> Scalar:
    """Converts between dtypes. A float saturates at the ends of an integer's range."""
    kind = kind_of(target)
    if x.kind == kind:
        return x
    if kind == "b":
        return ~x.equals(0)
    if x.kind == "b":
        return x.select(1, 0, kind)
    if kind == "f":
        return x.op("from_unsigned" if source == np.uint32 else "from_signed")
    if target.name in NARROW:
        x = x.clip(np.iinfo(target).min, np.iinfo(target).max)
    return x.op("to_unsigned" if target == np.uint32 else "to_signed")
