"""Polynomial approximation and range reduction, on which the maths library is built.

Each function of `trigonometric`, `exponential` and `special` reduces its argument to a short
interval, and evaluates a polynomial there. The polynomials interpolate the exact function at
Chebyshev points, so no table of coefficients has to be trusted.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from headrace.lanes.ir.scalar import Scalar

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


def fit(
    exact: Callable[[float], float], low: float, high: float, degree: int
) -> Callable[[Scalar], Scalar]:
    """A polynomial approximation of `exact` from `low` to `high`, an interval that is near 0."""

    @cache
    def coefficients() -> list[float]:
        series = Chebyshev.interpolate(np.vectorize(exact), degree, domain=[low, high])
        return series.convert(kind=Polynomial).coef[::-1].astype(float).tolist()

    def evaluate(x: Scalar) -> Scalar:
        highest, *rest = coefficients()
        total = x.lift(highest)
        for coefficient in rest:
            total = total * x + coefficient
        return total

    return evaluate


def fit_odd(
    exact: Callable[[float], float], limit: float, degree: int
) -> Callable[[Scalar], Scalar]:
    """Approximates an odd function of slope 1 at 0 as `x + x^3 p(x^2)`, for |x| <= `limit`."""
    tail = fit(lambda z: (exact(z**0.5) / z**0.5 - 1) / z, 0, limit**2, degree)
    return lambda x: x + x * (x * x) * tail(x * x)


def nearest_integer(x: Scalar, scale: float) -> tuple[Scalar, Scalar]:
    """The integer nearest `x * scale`, as a float and as an integer."""
    shifted = x * scale + _ROUNDER
    return shifted - _ROUNDER, shifted.op("to_bits") - shifted.lift(_ROUNDER).op("to_bits")


def subtract_multiple(x: Scalar, count: Scalar, constant: float) -> Scalar:
    """`x - count * constant`, by Cody and Waite's method: the constant is split in two floats."""
    high = float(np.float32(constant))
    return count.op("fma", high - constant, count.op("fma", -high, x))
