"""Lowering rules for primitives that are defined by the bits of an integer or a float."""

import math

import numpy as np

from headrace.lanes.ir.arithmetic import DType, zero_extend
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Context, Nodes, Rule
from headrace.lanes.rules.elementwise import plain, typed

_FLOAT = np.finfo(np.float32)


def _population_count(dtype: DType, x: Scalar) -> Scalar:
    return zero_extend(dtype, x).op("popcount")


def _leading_zeros(dtype: DType, x: Scalar) -> Scalar:
    return zero_extend(dtype, x).op("leading_zeros") - (32 - 8 * dtype.itemsize)


def _multiply_high(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    """The upper half of a product, by long multiplication in digits of 16 bits."""
    if dtype.itemsize < 4:
        return (a * b) >> (8 * dtype.itemsize)
    shift = "ashr" if dtype.kind == "i" else "lshr"
    a_high = a.op(shift, 16)
    a_low = a & 0xFFFF
    b_high = b.op(shift, 16)
    b_low = b & 0xFFFF
    first = a_high * b_low + ((a_low * b_low) >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + first.op(shift, 16) + second.op(shift, 16)


def _next_after(x: Scalar, target: Scalar) -> Scalar:
    grows = (x < target) ^ (x < 0)
    moved = (x.op("to_bits") + grows.select(1, -1, "i")).op("from_bits")
    smallest = x.lift(1, "i").op("from_bits").op("copysign", target)
    result = x.equals(target).select(target, x.equals(0).select(smallest, moved))
    return (x.is_nan() | target.is_nan()).select(math.nan, result)


def _reduce_precision(ctx: Context, x: Nodes) -> Nodes:
    dropped = _FLOAT.nmant - ctx.params["mantissa_bits"]
    largest_power = 2 ** (ctx.params["exponent_bits"] - 1) - 1

    def narrowed(value: Scalar) -> Scalar:
        bits = value.op("to_bits")
        if dropped > 0:  # to the nearest, and a tie to the even one
            bits = (bits + (2 ** (dropped - 1) - 1) + ((bits >> dropped) & 1)) & -(2**dropped)
        result = bits.op("from_bits")
        if ctx.params["exponent_bits"] < _FLOAT.nexp:
            size = (abs(result) < 2.0 ** (largest_power + 1)).select(abs(result), math.inf)
            size = (size < 2.0 ** (1 - largest_power)).select(0, size)
            result = size.op("copysign", value)
        return value.is_nan().select(value, result)

    return ctx.map(narrowed, x)


RULES: dict[str, Rule] = {
    "population_count": typed(_population_count),
    "clz": typed(_leading_zeros),
    "mulhi": typed(_multiply_high),
    "nextafter": plain(_next_after),
    "reduce_precision": _reduce_precision,
}
