"""The error, gamma and Bessel functions, built from the scalar IR's basic operations."""

import math
from statistics import NormalDist

import numpy as np

from headrace.lanes.ir.exponential import exp, log, log1p
from headrace.lanes.ir.polynomials import fit
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.ir.trigonometric import sinpi, tan

_erf_middle = fit(lambda z: math.erf(z**0.5) / z**0.5, 0, 1, 6)
_log_erfc = fit(lambda t: math.log(math.erfc(t + 2.5)), -1.5, 1.5, 9)


def erf(x: Scalar) -> Scalar:
    far = 1 - exp(_log_erfc(abs(x).clip(1, 4) - 2.5))
    return (abs(x) < 1).select(x * _erf_middle(x * x), far.op("copysign", x))


def _erf_inv_over_x(w: float) -> float:
    """erf_inv(x) / x at `w = -log(1 - x^2)`, in which it is nearly linear."""
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


_erf_inv_middle = fit(lambda t: _erf_inv_over_x(t + 2.5), -2.5, 2.5, 10)
_erf_inv_edge = fit(lambda t: _erf_inv_over_x((t + 3) ** 2), 5**0.5 - 3, 1.1, 10)


def erf_inv(x: Scalar) -> Scalar:
    w = -log1p(-(x * x))
    slope = (w < 5).select(_erf_inv_middle(w - 2.5), _erf_inv_edge(w.op("sqrt") - 3))
    return x * abs(x).equals(1).select(math.inf, slope)


def _scaled_erfc(t: float) -> float:
    """erfc(x) exp(x^2) / t at `t = 2 / (2 + x)`, in which it is smooth."""
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


_erfc_factor = fit(lambda t: _scaled_erfc(t + 0.5), 2 / 12.1 - 0.5, 0.5, 10)


def erfc(x: Scalar) -> Scalar:
    magnitude = abs(x).op("min", 10.1)  # beyond this, the result underflows to 0
    t = 2 / (2 + magnitude)
    square = magnitude * magnitude
    gaussian = exp(-square) * (1 - magnitude.op("fma", magnitude, -square))
    tail = gaussian * (t * _erfc_factor(t - 0.5))
    return (x < 0).select(2 - tail, tail)


def _stirling_error(x: float) -> float:
    return math.lgamma(x) - (x - 0.5) * (math.log(x) - 1)


_lgamma_over_roots = fit(lambda t: math.lgamma(t + 2) / (t * (t + 1)), -1, 2, 15)
_stirling_tail = fit(lambda t: _stirling_error(1 / t), 0, 0.25, 4)


def _lgamma_of_positive(x: Scalar) -> Scalar:
    is_small = x < 1  # then lgamma(x) = lgamma(x + 1) - log(x)
    from_1 = is_small.select(x, x - 1)
    from_2 = is_small.select(x - 1, x - 2)
    near = from_1 * from_2 * _lgamma_over_roots(from_2) - is_small.select(log(x), 0)
    far = (x - 0.5) * (log(x) - 1) + _stirling_tail(1 / x)
    return (x < 4).select(near, far)


def lgamma(x: Scalar) -> Scalar:
    mirrored = _lgamma_of_positive(abs(x))
    reflected = math.log(math.pi) - log(abs(sinpi(x))) - log(abs(x)) - mirrored
    is_pole = x.op("floor").equals(x)
    return (x < 0).select(is_pole.select(math.inf, reflected), mirrored)


def _digamma_of_positive(x: Scalar) -> Scalar:
    """Uses the asymptotic series at `x + 6`, and digamma(x) = digamma(x + 1) - 1 / x."""
    inverse = 1 / (x + 6)
    square = inverse * inverse
    value = log(x + 6) - inverse / 2 - square * (1 / 12 - square * (1 / 120 - square / 252))
    for step in reversed(range(6)):
        value = value - 1 / (x + step)
    return value


def digamma(x: Scalar) -> Scalar:
    is_positive = x > 0
    value = _digamma_of_positive(is_positive.select(x, 1 - x))
    fraction = x - x.op("rint")
    reflected = value - math.pi / tan(math.pi * fraction)
    return is_positive.select(value, fraction.equals(0).select(math.nan, reflected))


def _scaled_bessel(order: int, t: float) -> float:
    """I(x) exp(-x) / sqrt(t) / (1 - t)^order at `t = 4 / (4 + x)`, from Bessel's integral."""
    x = 4 / t - 4
    angles = (np.arange(1000) + 0.5) * math.pi / 1000
    integral = np.mean(np.exp(x * (np.cos(angles) - 1)) * np.cos(order * angles))
    return float(integral) / math.sqrt(t) / (1 - t) ** order


_i0_factor = fit(lambda t: _scaled_bessel(0, t + 0.5), -0.5, 0.5, 16)
_i1_factor = fit(lambda t: _scaled_bessel(1, t + 0.5), -0.5, 0.5, 16)


def bessel_i0e(x: Scalar) -> Scalar:
    t = 4 / (4 + abs(x))
    return t.op("sqrt") * _i0_factor(t - 0.5)


def bessel_i1e(x: Scalar) -> Scalar:
    t = 4 / (4 + abs(x))
    rest = (t < 0.5).select(1 - t, abs(x) * t / 4)  # 1 - t, without losing digits near 0
    return (t.op("sqrt") * rest * _i1_factor(t - 0.5)).op("copysign", x)
