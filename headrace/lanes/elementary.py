"""Elementary functions in plain nodes, good to a few float32 roundings.

Each shrinks its argument to a short interval and evaluates a polynomial there. The polynomials
interpolate the exact function at Chebyshev points, so no table of coefficients has to be trusted.
"""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from headrace.lanes.scalar import Scalar

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


def _fit(
    exact: Callable[[float], float], low: float, high: float, degree: int
) -> Callable[[Scalar], Scalar]:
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
    tail = _fit(lambda z: (exact(z**0.5) / z**0.5 - 1) / z, 0, limit**2, degree)
    return lambda x: x + x * (x * x) * tail(x * x)


_sin_near_0 = _odd_tail(math.sin, 0.79, 2)
_atan_near_0 = _odd_tail(math.atan, 1.0, 8)
_asin_near_0 = _odd_tail(math.asin, 0.5, 4)
_atanh_near_0 = _odd_tail(math.atanh, 0.172, 2)
_cos_tail = _fit(lambda z: (math.cos(z**0.5) - 1) / z, 0, 0.79**2, 3)
_exp_tail = _fit(lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.35, 5)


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


def exp(x: Scalar) -> Scalar:
    x = x.clip(-104, 89)  # already 0 and infinity
    count, power = _nearest(x, 1 / math.log(2))
    value = 1 + _expm1_near_0(_less_multiple(x, count, math.log(2)))
    half = power.op("ashr", 1)  # 2 ** power itself may not fit in a float
    for part in (half, power - half):
        value = value * ((part + 127) << 23).op("from_bits")
    return value


def expm1(x: Scalar) -> Scalar:
    return (abs(x) < 0.35).pick(_expm1_near_0(x), exp(x) - 1)


def log(x: Scalar) -> Scalar:
    bits = x.op("to_bits")
    power = (bits - x.like(0.5**0.5).op("to_bits")).op("ashr", 23)
    mantissa = (bits - (power << 23)).op("from_bits")  # between sqrt(1/2) and sqrt(2)
    value = 2 * _atanh_near_0((mantissa - 1) / (mantissa + 1))
    value = value + power.op("from_signed") * math.log(2)
    value = (x < math.inf).pick(value, x)
    return (x > 0).pick(value, x.equals(0).pick(-math.inf, math.nan))


def log1p(x: Scalar) -> Scalar:
    return (abs(x) < 0.29).pick(2 * _atanh_near_0(x / (x + 2)), log(x + 1))


def tanh(x: Scalar) -> Scalar:
    grown = expm1(2 * x.clip(-10, 10))
    return grown / (grown + 2)


def logistic(x: Scalar) -> Scalar:
    return 1 / (1 + exp(-x))


def atanh(x: Scalar) -> Scalar:
    return (log1p(x) - log1p(-x)) * 0.5


_erf_middle = _fit(lambda z: math.erf(z**0.5) / z**0.5, 0, 1, 6)
_log_erfc = _fit(lambda t: math.log(math.erfc(t + 2.5)), -1.5, 1.5, 9)


def erf(x: Scalar) -> Scalar:
    far = 1 - exp(_log_erfc(abs(x).clip(1, 4) - 2.5))
    return (abs(x) < 1).pick(x * _erf_middle(x * x), far.op("copysign", x))


def _erf_inv_over_x(w: float) -> float:
    """erf_inv(x) / x at `w = -log(1 - x^2)`, in which it is nearly straight."""
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


_erf_inv_middle = _fit(lambda t: _erf_inv_over_x(t + 2.5), -2.5, 2.5, 10)
_erf_inv_edge = _fit(lambda t: _erf_inv_over_x((t + 3) ** 2), 5**0.5 - 3, 1.1, 10)


def erf_inv(x: Scalar) -> Scalar:
    w = -log1p(-(x * x))
    slope = (w < 5).pick(_erf_inv_middle(w - 2.5), _erf_inv_edge(w.op("sqrt") - 3))
    return x * abs(x).equals(1).pick(math.inf, slope)
