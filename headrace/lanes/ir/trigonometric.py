"""Trigonometric functions and their inverses, accurate to a few float32 roundings."""

import math

from headrace.lanes.ir.polynomials import fit, fit_odd, nearest_integer, subtract_multiple
from headrace.lanes.ir.scalar import Scalar

_sin_near_0 = fit_odd(math.sin, 0.79, 2)
_atan_near_0 = fit_odd(math.atan, 1.0, 8)
_asin_near_0 = fit_odd(math.asin, 0.5, 4)
_cos_tail = fit(lambda z: (math.cos(z**0.5) - 1) / z, 0, 0.79**2, 3)


def _sine(x: Scalar, quarter_turns: int) -> Scalar:
    """`sin(x + quarter_turns * pi / 2)`."""
    x = x.op("small_angle")
    count, quadrant = nearest_integer(x, 2 / math.pi)
    rest = subtract_multiple(x, count, math.pi / 2)
    quadrant = quadrant + quarter_turns
    cosine = 1 + rest * rest * _cos_tail(rest * rest)
    is_odd = (quadrant << 31) < 0
    value = is_odd.select(cosine, _sin_near_0(rest))
    is_negative = (quadrant << 30) < 0
    return is_negative.select(-value, value)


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
    return is_even.select(value, -value)


def sinpi(x: Scalar) -> Scalar:
    whole = x.op("rint")
    return _sine_in_half_turn(whole, x - whole)


def cospi(x: Scalar) -> Scalar:
    whole = x.op("rint")
    return _sine_in_half_turn(whole, 0.5 - abs(x - whole))


def atan2(y: Scalar, x: Scalar) -> Scalar:
    steep = abs(x) < abs(y)
    ratio = steep.select(abs(x), abs(y)) / steep.select(abs(y), abs(x))
    ratio = abs(x).equals(abs(y)).select(x.equals(0).select(0, 1), ratio)  # 0/0 and inf/inf
    angle = _atan_near_0(ratio)
    angle = steep.select(math.pi / 2 - angle, angle)
    return (x.op("to_bits") < 0).select(math.pi - angle, angle).op("copysign", y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.lift(1))


def _arcsine_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """Returns whether |x| > 1/2, and an angle: acos(|x|) / 2 if so, and otherwise asin(x)."""
    far = abs(x) > 0.5
    return far, _asin_near_0(far.select(((1 - abs(x)) * 0.5).op("sqrt"), x))


def asin(x: Scalar) -> Scalar:
    far, angle = _arcsine_parts(x)
    return far.select((math.pi / 2 - 2 * angle).op("copysign", x), angle)


def acos(x: Scalar) -> Scalar:
    far, angle = _arcsine_parts(x)
    return far.select((x < 0).select(math.pi - 2 * angle, 2 * angle), math.pi / 2 - angle)
