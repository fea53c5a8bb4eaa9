"""Exponentials, logarithms, powers and hyperbolic functions, accurate to a few roundings."""

import math

from headrace.lanes.ir.polynomials import fit, fit_odd, nearest_integer, subtract_multiple
from headrace.lanes.ir.scalar import Scalar

_atanh_near_0 = fit_odd(math.atanh, 0.172, 2)
_sinh_near_0 = fit_odd(math.sinh, 1.0, 3)
_exp_tail = fit(lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.35, 5)


def _expm1_near_0(x: Scalar) -> Scalar:
    return x + x * x * _exp_tail(x)


def _ldexp(value: Scalar, power: Scalar) -> Scalar:
    half = power.op("ashr", 1)  # 2 ** power itself may not fit in a float
    for part in (half, power - half):
        value = value * ((part + 127) << 23).op("from_bits")
    return value


def _clamp_exponent(x: Scalar) -> Scalar:
    """Clamps `x` at values whose exponential, and half of it, is already 0 or infinity."""
    return x.op("max", -104).op("min", 90)


def exp(x: Scalar, halvings: int = 0) -> Scalar:
    """`e ** x / 2 ** halvings`, which overflows only if the quotient does."""
    x = _clamp_exponent(x)
    count, power = nearest_integer(x, 1 / math.log(2))
    value = 1 + _expm1_near_0(subtract_multiple(x, count, math.log(2)))
    return _ldexp(value, power - halvings)


def expm1(x: Scalar) -> Scalar:
    return (abs(x) < 0.35).select(_expm1_near_0(x), exp(x) - 1)


def _frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    """Splits a positive `x` into a mantissa in [sqrt(1/2), sqrt(2)) and a float exponent."""
    bits = x.op("to_bits")
    power = (bits - x.lift(0.5**0.5).op("to_bits")).op("ashr", 23)
    return (bits - (power << 23)).op("from_bits"), power.op("from_signed")


def log(x: Scalar, base: float = math.e) -> Scalar:
    mantissa, power = _frexp(x)
    value = 2 / math.log(base) * _atanh_near_0((mantissa - 1) / (mantissa + 1))
    value = value + power * math.log(2, base)
    value = (x < math.inf).select(value, x)
    return (x > 0).select(value, x.equals(0).select(-math.inf, math.nan))


def log1p(x: Scalar) -> Scalar:
    return (abs(x) < 0.29).select(2 * _atanh_near_0(x / (x + 2)), log(x + 1))


# `pow` magnifies the error of its logarithm, and 10 ** 2 must be exactly 100. So it uses
# double-float arithmetic, in which a number is a pair: a rounded value and its rounding error.

_LOG_2_HIGH = round(math.log(2) * 2**15) / 2**15  # few bits, so its multiples are exact
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_atanh_tail = fit(lambda z: (math.atanh(z**0.5) / z**0.5 - 1) / z, 0, 0.172**2, 3)


def _two_sum(large: Scalar, small: Scalar) -> tuple[Scalar, Scalar]:
    """The sum and its rounding error (Dekker's fast two-sum)."""
    total = large + small
    return total, (large - total) + small


def _log_pair(x: Scalar) -> tuple[Scalar, Scalar]:
    mantissa, power = _frexp(x)
    excess = mantissa - 1
    ratio = excess / (mantissa + 1)
    ratio_low = (-ratio).op("fma", excess, excess - 2 * ratio) / (mantissa + 1)
    square = ratio * ratio
    tail = 2 * (ratio_low + square * (ratio_low + ratio * _atanh_tail(square)))
    high, low = _two_sum(power * _LOG_2_HIGH, 2 * ratio)
    return _two_sum(high, low + (tail + power * _LOG_2_LOW))


def _exp_of_pair(high: Scalar, low: Scalar) -> Scalar:
    low = (abs(high) < 104).select(low, 0)
    high = _clamp_exponent(high)
    count, power = nearest_integer(high, 1 / math.log(2))
    rest_high = high - count * _LOG_2_HIGH
    rest_low = low - count * _LOG_2_LOW
    rest = rest_high + rest_low
    value, error = _two_sum(high.lift(1), rest_high)
    return _ldexp(value + (error + rest_low + rest * rest * _exp_tail(rest)), power)


def pow(x: Scalar, y: Scalar) -> Scalar:
    """`x ** y`, with the C library's results for zeros, infinities and negative bases."""
    magnitude = abs(x)
    high, low = _log_pair(magnitude)
    high = (magnitude < math.inf).select(magnitude.equals(0).select(-math.inf, high), magnitude)
    product = y * high
    value = _exp_of_pair(product, y.op("fma", high, -product) + y * low)
    value = (y.equals(0) | x.equals(1) | (magnitude.equals(1) & ~y.is_nan())).select(1, value)
    is_whole = y.op("floor").equals(y)
    is_odd = is_whole & ~(y * 0.5).op("floor").equals(y * 0.5)
    has_no_root = (x < 0) & (magnitude < math.inf) & ~is_whole
    return has_no_root.select(math.nan, is_odd.select(value.op("copysign", x), value))


def cbrt(x: Scalar) -> Scalar:
    magnitude = abs(x)
    estimate = exp(log(magnitude) / 3)
    root = (
        estimate + (magnitude / (estimate * estimate) - estimate) / 3
    )  # one step of Newton's method
    return ((magnitude > 0) & (magnitude < math.inf)).select(root.op("copysign", x), x)


def sinh(x: Scalar) -> Scalar:
    half = exp(abs(x), halvings=1)
    return (abs(x) < 1).select(_sinh_near_0(x), (half - 0.25 / half).op("copysign", x))


def cosh(x: Scalar) -> Scalar:
    half = exp(abs(x), halvings=1)
    return half + 0.25 / half


def _log1p_or_log_of_twice(excess: Scalar, x: Scalar) -> Scalar:
    """`log1p(excess)`, or `log(2 x)` if `x` is so large that `excess` may have overflowed."""
    is_huge = x > 1e9
    return log1p(is_huge.select(x, excess)) + is_huge.select(math.log(2), 0)


def asinh(x: Scalar) -> Scalar:
    excess = abs(x) + x * x / (1 + (1 + x * x).op("sqrt"))
    return _log1p_or_log_of_twice(excess, abs(x)).op("copysign", x)


def acosh(x: Scalar) -> Scalar:
    excess = (x - 1) + (x - 1).op("sqrt") * (x + 1).op("sqrt")
    return _log1p_or_log_of_twice(excess, x)


def tanh(x: Scalar) -> Scalar:
    grown = expm1(2 * x.op("max", -10).op("min", 10))
    return grown / (grown + 2)


def logistic(x: Scalar) -> Scalar:
    return 1 / (1 + exp(-x))


def atanh(x: Scalar) -> Scalar:
    return (log1p(x) - log1p(-x)) * 0.5
