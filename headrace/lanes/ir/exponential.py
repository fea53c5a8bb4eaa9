"""Elementary functions in plain nodes, good to a few float32 roundings.

Each shrinks its argument to a short interval and evaluates a polynomial there. The polynomials
interpolate the exact function at Chebyshev points, so no table of coefficients has to be trusted.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from headrace.lanes.ir.scalar import Scalar

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


def fit(
    exact: Callable[[float], float], low: float, high: float, degree: int
) -> Callable[[Scalar], Scalar]:
    """A polynomial that follows `exact` from `low` to `high`, which should lie round 0."""

    @cache
    def coefficients() -> list[Any]:
        series = Chebyshev.interpolate(np.vectorize(exact), degree, domain=[low, high])
        return series.convert(kind=Polynomial).coef.tolist()[::-1]

    def evaluate(x: Scalar) -> Scalar:
        highest, *rest = coefficients()
        total = x.like(highest)
        for coefficient in rest:
            total = total * x + coefficient
        return total

    return evaluate


def _odd_tail(
    exact: Callable[[float], float], limit: float, degree: int
) -> Callable[[Scalar], Scalar]:
    """An odd function of slope 1, as `x + x^3 p(x^2)` for |x| <= `limit`."""
    tail = fit(lambda z: (exact(z**0.5) / z**0.5 - 1) / z, 0, limit**2, degree)
    return lambda x: x + x * (x * x) * tail(x * x)


_sin_near_0 = _odd_tail(math.sin, 0.79, 2)
_atan_near_0 = _odd_tail(math.atan, 1.0, 8)
_asin_near_0 = _odd_tail(math.asin, 0.5, 4)
_atanh_near_0 = _odd_tail(math.atanh, 0.172, 2)
_sinh_near_0 = _odd_tail(math.sinh, 1.0, 3)
_cos_tail = fit(lambda z: (math.cos(z**0.5) - 1) / z, 0, 0.79**2, 3)
_exp_tail = fit(lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.35, 5)


def _nearest(x: Scalar, scale: float) -> tuple[Scalar, Scalar]:
    """The integer nearest `x * scale`, as a float and as an integer."""
    shifted = x * scale + _ROUNDER
    return shifted - _ROUNDER, shifted.op("to_bits") - shifted.like(_ROUNDER).op("to_bits")


def _less_multiple(x: Scalar, count: Scalar, constant: float) -> Scalar:
    """`x - count * constant`, with the constant in two floats so that the rest keeps its digits."""
    high = float(np.float32(constant))
    return count.op("fma", high - constant, count.op("fma", -high, x))


def _sine(x: Scalar, quarter_turns: int) -> Scalar:
    x = x.op("small_angle")
    count, quadrant = _nearest(x, 2 / math.pi)
    rest = _less_multiple(x, count, math.pi / 2)
    quadrant = quadrant + quarter_turns
    cosine = 1 + rest * rest * _cos_tail(rest * rest)
    value = ((quadrant << 31) < 0).pick(cosine, _sin_near_0(rest))
    return ((quadrant << 30) < 0).pick(-value, value)


def sin(x: Scalar) -> Scalar:
    return _sine(x, 0)


def cos(x: Scalar) -> Scalar:
    return _sine(x, 1)


def tan(x: Scalar) -> Scalar:
    return sin(x) / cos(x)


def _sine_in_half_turn(whole: Scalar, fraction: Scalar) -> Scalar:
    """`sin(pi * (whole + fraction))`."""
    is_even = (whole * 0.5).op("floor").equals(whole * 0.5)
    value = sin(math.pi * fraction)
    return is_even.pick(value, -value)


def sinpi(x: Scalar) -> Scalar:
    whole = x.op("rint")
    return _sine_in_half_turn(whole, x - whole)


def cospi(x: Scalar) -> Scalar:
    whole = x.op("rint")
    return _sine_in_half_turn(whole, 0.5 - abs(x - whole))


def atan2(y: Scalar, x: Scalar) -> Scalar:
    steep = abs(x) < abs(y)
    ratio = steep.pick(abs(x), abs(y)) / steep.pick(abs(y), abs(x))
    ratio = abs(x).equals(abs(y)).pick(x.equals(0).pick(0, 1), ratio)  # 0/0 and inf/inf
    angle = _atan_near_0(ratio)
    angle = steep.pick(math.pi / 2 - angle, angle)
    return (x.op("to_bits") < 0).pick(math.pi - angle, angle).op("copysign", y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def _arcsine_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """Whether |x| > 1/2; and acos(|x|) / 2 if so, else asin(x)."""
    far = abs(x) > 0.5
    return far, _asin_near_0(far.pick(((1 - abs(x)) * 0.5).op("sqrt"), x))


def asin(x: Scalar) -> Scalar:
    far, angle = _arcsine_parts(x)
    return far.pick((math.pi / 2 - 2 * angle).op("copysign", x), angle)


def acos(x: Scalar) -> Scalar:
    far, angle = _arcsine_parts(x)
    return far.pick((x < 0).pick(math.pi - 2 * angle, 2 * angle), math.pi / 2 - angle)


def _expm1_near_0(x: Scalar) -> Scalar:
    return x + x * x * _exp_tail(x)


def _ldexp(value: Scalar, power: Scalar) -> Scalar:
    half = power.op("ashr", 1)  # 2 ** power itself may not fit in a float
    for part in (half, power - half):
        value = value * ((part + 127) << 23).op("from_bits")
    return value


def _exp_range(x: Scalar) -> Scalar:
    """`x`, limited to where its exponential, or half of it, is already 0 or infinity."""
    return x.op("max", -104).op("min", 90)


def exp(x: Scalar, halvings: int = 0) -> Scalar:
    """`e ** x / 2 ** halvings`, which overflows only if the quotient does."""
    x = _exp_range(x)
    count, power = _nearest(x, 1 / math.log(2))
    value = 1 + _expm1_near_0(_less_multiple(x, count, math.log(2)))
    return _ldexp(value, power - halvings)


def expm1(x: Scalar) -> Scalar:
    return (abs(x) < 0.35).pick(_expm1_near_0(x), exp(x) - 1)


def _frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    """A positive `x` as a mantissa between sqrt(1/2) and sqrt(2), and a power of 2. Both floats."""
    bits = x.op("to_bits")
    power = (bits - x.like(0.5**0.5).op("to_bits")).op("ashr", 23)
    return (bits - (power << 23)).op("from_bits"), power.op("from_signed")


def log(x: Scalar, base: float = math.e) -> Scalar:
    mantissa, power = _frexp(x)
    value = 2 / math.log(base) * _atanh_near_0((mantissa - 1) / (mantissa + 1))
    value = value + power * math.log(2, base)
    value = (x < math.inf).pick(value, x)
    return (x > 0).pick(value, x.equals(0).pick(-math.inf, math.nan))


def log1p(x: Scalar) -> Scalar:
    return (abs(x) < 0.29).pick(2 * _atanh_near_0(x / (x + 2)), log(x + 1))


# A power multiplies the error of its logarithm, and 10 ** 2 must be 100 exactly. So it is worked
# out in pairs of floats, a rounded value and what the rounding lost.

_LOG_2_HIGH = round(math.log(2) * 2**15) / 2**15  # so short that its product with a power is exact
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_atanh_tail = fit(lambda z: (math.atanh(z**0.5) / z**0.5 - 1) / z, 0, 0.172**2, 3)


def _two_sum(large: Scalar, small: Scalar) -> tuple[Scalar, Scalar]:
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
    low = (abs(high) < 104).pick(low, 0)
    high = _exp_range(high)
    count, power = _nearest(high, 1 / math.log(2))
    rest_high = high - count * _LOG_2_HIGH
    rest_low = low - count * _LOG_2_LOW
    rest = rest_high + rest_low
    value, lost = _two_sum(high.like(1), rest_high)
    return _ldexp(value + (lost + rest_low + rest * rest * _exp_tail(rest)), power)


def pow(x: Scalar, y: Scalar) -> Scalar:
    """`x ** y`, with the C library's results for zeros, infinities and negative bases."""
    size = abs(x)
    high, low = _log_pair(size)
    high = (size < math.inf).pick(size.equals(0).pick(-math.inf, high), size)
    product = y * high
    value = _exp_of_pair(product, y.op("fma", high, -product) + y * low)
    value = (y.equals(0) | x.equals(1) | (size.equals(1) & ~y.is_nan())).pick(1, value)
    is_whole = y.op("floor").equals(y)
    is_odd = is_whole & ~(y * 0.5).op("floor").equals(y * 0.5)
    has_no_root = (x < 0) & (size < math.inf) & ~is_whole
    return has_no_root.pick(math.nan, is_odd.pick(value.op("copysign", x), value))


def cbrt(x: Scalar) -> Scalar:
    size = abs(x)
    rough = exp(log(size) / 3)
    root = rough + (size / (rough * rough) - rough) / 3  # one step of Newton's method
    return ((size > 0) & (size < math.inf)).pick(root.op("copysign", x), x)


def sinh(x: Scalar) -> Scalar:
    half = exp(abs(x), halvings=1)
    return (abs(x) < 1).pick(_sinh_near_0(x), (half - 0.25 / half).op("copysign", x))


def cosh(x: Scalar) -> Scalar:
    half = exp(abs(x), halvings=1)
    return half + 0.25 / half


def _log1p_or_log_of_twice(excess: Scalar, x: Scalar) -> Scalar:
    """`log1p(excess)`; or for a huge `x`, where `excess` may have overflowed, `log(2 x)`."""
    is_huge = x > 1e9
    return log1p(is_huge.pick(x, excess)) + is_huge.pick(math.log(2), 0)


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
