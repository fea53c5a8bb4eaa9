"""Lowering rules for elementwise primitives, with XLA's results in the corner cases."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.ir import arithmetic, exponential, special, trigonometric
from headrace.lanes.ir.arithmetic import (
    add,
    convert,
    kind_of,
    less,
    less_equal,
    maximum,
    minimum,
    multiply,
)
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import is_key
from headrace.lanes.rules.context import Context, Nodes, Rule


def _integer_power(x: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        return 1 / _integer_power(x, -exponent)
    if exponent == 0:
        return x.lift(1)
    half = _integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power(x: Scalar, y: Scalar) -> Scalar:
    if y.kind != "f":
        y = y.op("from_signed")
    if y.constant is not None and y.constant in range(-4, 5):
        return _integer_power(x, int(y.constant))
    if x.constant is not None and y.constant is not None:
        return x.lift(np.power(x.constant, y.constant))
    return exponential.pow(x, y)


def _polynomial(x: Scalar, *coefficients: Scalar) -> Scalar:
    """Horner's rule. The constant term comes first."""
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _round(ctx: Context, x: Nodes) -> Nodes:
    def away_from_zero(value: Scalar) -> Scalar:
        whole = value.op("trunc")
        return (abs(value - whole) < 0.5).select(whole, whole + value.lift(1).op("copysign", value))

    if ctx.params["rounding_method"].name == "TO_NEAREST_EVEN":
        return ctx.map(lambda value: value.op("rint"), x)
    return ctx.map(away_from_zero, x)


def _bitcast(ctx: Context, x: Nodes) -> Nodes:
    kind = kind_of(ctx.out_aval.dtype)
    if ctx.out_aval.dtype.itemsize != ctx.in_dtype.itemsize:
        raise UnsupportedOperation("a cast between types of different sizes")
    if kind == kind_of(ctx.in_dtype):
        return x
    return ctx.map(lambda value: value.op("from_bits" if kind == "f" else "to_bits"), x)


def select_n(ctx: Context, which: Nodes, *cases: Nodes) -> Nodes:
    """Takes each element from the case that `which` names. `which` has the cases' leading axes."""

    def select(index: Scalar, *options: Scalar) -> Scalar:
        if index.kind == "b":
            return index.select(options[-1], options[0])
        selected = options[0]
        for number, option in enumerate(options[1:], 1):
            selected = (index < number).select(selected, option)
        return selected

    missing_axes = (1,) * (cases[0].ndim - which.ndim)
    return ctx.map(select, which.reshape(which.shape + missing_axes), *cases)


def _equal(ctx: Context, a: Nodes, b: Nodes) -> Nodes:
    same = ctx.map(Scalar.equals, a, b)
    if is_key(ctx.in_dtype):
        return ctx.map(operator.and_, same[..., 0], same[..., 1])
    return same


def typed(formula: Callable[..., Scalar]) -> Rule:
    """A rule for a formula that takes the operands' dtype first."""

    def rule(ctx: Context, *operands: Nodes) -> Nodes:
        if is_key(ctx.in_dtype):
            raise UnsupportedOperation("operands that are PRNG keys")
        return ctx.map(partial(formula, ctx.in_dtype), *operands)

    return rule


def plain(formula: Callable[..., Scalar]) -> Rule:
    """A rule for a formula that is the same for every dtype."""
    return typed(lambda dtype, *operands: formula(*operands))


_TRIGONOMETRIC = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")
_EXPONENTIAL = (
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "expm1", "log", "log1p", "logistic", "cbrt"),
)
_SPECIAL = ("erf", "erfc", "erf_inv", "lgamma", "digamma", "bessel_i0e", "bessel_i1e")

RULES: dict[str, Rule] = {
    "add": typed(add),
    "add_any": typed(add),
    "sub": plain(operator.sub),
    "mul": typed(multiply),
    "div": typed(arithmetic.divide),
    "rem": typed(arithmetic.remainder),
    "neg": plain(operator.neg),
    "abs": plain(abs),
    "sign": typed(arithmetic.sign),
    "max": typed(maximum),
    "min": typed(minimum),
    "clamp": typed(lambda dtype, low, x, high: minimum(dtype, maximum(dtype, x, low), high)),
    "square": plain(lambda x: x * x),
    "rsqrt": plain(lambda x: 1 / x.op("sqrt")),
    "exp2": plain(lambda x: exponential.exp(x * math.log(2))),
    "pow": plain(_power),
    "integer_pow": lambda ctx, x: ctx.map(lambda value: _integer_power(value, ctx.params["y"]), x),
    "round": _round,
    "is_finite": plain(lambda x: abs(x) < math.inf),
    "eq": _equal,
    "ne": lambda ctx, a, b: ctx.map(operator.invert, _equal(ctx, a, b)),
    "lt": typed(less),
    "gt": typed(lambda dtype, a, b: less(dtype, b, a)),
    "le": typed(less_equal),
    "ge": typed(lambda dtype, a, b: less_equal(dtype, b, a)),
    "and": plain(operator.and_),
    "or": plain(operator.or_),
    "xor": plain(operator.xor),
    "not": plain(operator.invert),
    "shift_left": typed(partial(arithmetic.shift_logical, "shl")),
    "shift_right_logical": typed(partial(arithmetic.shift_logical, "lshr")),
    "shift_right_arithmetic": typed(arithmetic.shift_right_arithmetic),
    "select_n": select_n,
    "convert_element_type": lambda ctx, x: ctx.map(
        partial(convert, ctx.in_dtype, ctx.out_aval.dtype), x
    ),
    "bitcast_convert_type": _bitcast,
    **{name: plain(partial(Scalar.op, name=name)) for name in ("sqrt", "floor", "ceil")},
    **{name: plain(getattr(special, name)) for name in _SPECIAL},
    **{name: plain(getattr(exponential, name)) for name in _EXPONENTIAL},
    **{name: plain(getattr(trigonometric, name)) for name in _TRIGONOMETRIC},
    "fma": plain(lambda a, b, c: a.op("fma", b, c)),
    "fmuladd": plain(lambda a, b, c: a * b + c),
    "polynomial": plain(_polynomial),
    "one_minus_square": plain(lambda x: (1 - x) * (1 + x)),
    "log2": plain(partial(exponential.log, base=2)),
    "log2p1": plain(lambda x: exponential.log1p(x) / math.log(2)),
    "exp2m1": plain(lambda x: exponential.expm1(x * math.log(2))),
    "sinpi": plain(trigonometric.sinpi),
    "cospi": plain(trigonometric.cospi),
    "tanpi": plain(lambda x: trigonometric.sinpi(x) / trigonometric.cospi(x)),
    "asinpi": plain(lambda x: trigonometric.asin(x) / math.pi),
    "acospi": plain(lambda x: trigonometric.acos(x) / math.pi),
    "atanpi": plain(lambda x: trigonometric.atan(x) / math.pi),
    "atan2pi": plain(lambda y, x: trigonometric.atan2(y, x) / math.pi),
}
