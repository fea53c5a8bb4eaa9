"""Primitives that are defined by the bits of an integer or a float."""

import math
from typing import Any

import numpy as np

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Rule, Site
from headrace.lanes.rules.elementwise import plain, typed, wrap

_FLOAT = np.finfo(np.float32)


def _zero_extended(dtype: Any, x: Scalar) -> Scalar:
    return wrap(np.dtype(f"u{dtype.itemsize}"), x)


def _population_count(dtype: Any, x: Scalar) -> Scalar:
    return _zero_extended(dtype, x).op("popcount")


def _leading_zeros(dtype: Any, x: Scalar) -> Scalar:
    return _zero_extended(dtype, x).op("leading_zeros") - (32 - 8 * dtype.itemsize)


def _multiply_high(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    """The upper half of a product, by long multiplication in digits of 16 bits."""
    if dtype.itemsize < 4:
        return (a * b) >> (8 * dtype.itemsize)
    shift = "ashr" if dtype.kind == "i" else "lshr"
    a_high, a_low = a.op(shift, 16), a & 0xFFFF
    b_high, b_low = b.op(shift, 16), b & 0xFFFF
    first = a_high * b_low + ((a_low * b_low) >> 16)
    second = a_low * b_high + (first & 0xFFFF)
    return a_high * b_high + first.op(shift, 16) + second.op(shift, 16)


def _next_after(x: Scalar, target: Scalar) -> Scalar:
    grows = (x < target) ^ (x < 0)
    moved = (x.op("to_bits") + grows.pick(1, -1, "i")).op("from_bits")
    smallest = x.like(1, "i").op("from_bits").op("copysign", target)
    result = x.equals(target).pick(target, x.equals(0).pick(smallest, moved))
    return (x.is_nan() | target.is_nan()).pick(math.nan, result)


def _reduce_precision(site: Site, x: Nodes) -> Nodes:
    dropped = _FLOAT.nmant - site["mantissa_bits"]
    largest_power = 2 ** (site["exponent_bits"] - 1) - 1

    def narrowed(value: Scalar) -> Scalar:
        bits = value.op("to_bits")
        if dropped > 0:  # to the nearest, and a tie to the even one
            bits = (bits + (2 ** (dropped - 1) - 1) + ((bits >> dropped) & 1)) & -(2**dropped)
        result = bits.op("from_bits")
        if site["exponent_bits"] < _FLOAT.nexp:
            size = (abs(result) < 2.0 ** (largest_power + 1)).pick(abs(result), math.inf)
            size = (size < 2.0 ** (1 - largest_power)).pick(0, size)
            result = size.op("copysign", value)
        return value.is_nan().pick(value, result)

    return site.each(narrowed, x)


RULES: dict[str, Rule] = {
    "population_count": typed(_population_count),
    "clz": typed(_leading_zeros),
    "mulhi": typed(_multiply_high),
    "nextafter": plain(_next_after),
    "reduce_precision": _reduce_precision,
}
