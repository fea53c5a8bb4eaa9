"""The JAX primitives that a graph has no operation for, written in terms of those that it has.

Each is called as `rewrite(*operands, **params)`, and is traced in the primitive's place.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, jaxpr_as_fun

from headrace.agents.tracing.builder import Unsupported

_LONGEST_SCAN = 64
_LARGEST_EXPONENT = 87.0  # whose exponential is a finite float32
_NEAR_ZERO = 3e-3  # below this, two terms of a series are more accurate than adding to 1
# Abramowitz and Stegun, "Handbook of Mathematical Functions", 7.1.26: within 1.5e-7 of erfc.
_ERFC_STRETCH = 0.3275911
_ERFC_COEFFICIENTS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def _erfc(x: Array, **_: Any) -> Array:
    t = 1 / (1 + _ERFC_STRETCH * abs(x))
    series = jnp.zeros((), x.dtype)
    for coefficient in _ERFC_COEFFICIENTS:
        series = (series + coefficient) * t
    tail = series * jnp.exp(-x * x)
    return jnp.where(x < 0, 2 - tail, tail)


def _integer_pow(x: Array, y: int) -> Array:
    product = reduce(jnp.multiply, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / product if y < 0 else product


def _pow(x: Array, y: Array) -> Array:
    magnitude = jnp.where(y == 0, 1.0, jnp.exp(y * jnp.log(abs(x))))
    is_odd = jnp.floor(y / 2) != y / 2
    return jnp.where((x < 0) & is_odd, -magnitude, magnitude)


def _cumsum(x: Array, axis: int, reverse: bool) -> Array:
    triangle = np.tri(x.shape[axis], dtype=x.dtype)
    summed = jnp.moveaxis(x, axis, -1) @ (triangle if reverse else triangle.T)
    return jnp.moveaxis(summed, -1, axis)


def _pool(
    combine: Callable[[Array, Array], Array],
    identity: float,
    x: Array,
    window_dimensions: tuple[int, ...],
    window_strides: tuple[int, ...],
    padding: tuple[tuple[int, int], ...],
    base_dilation: tuple[int, ...],
    window_dilation: tuple[int, ...],
) -> Array:
    if max(*base_dilation, *window_dilation) > 1:
        raise Unsupported("a dilated pooling")
    padded = jnp.pad(x, padding, constant_values=identity)
    spans = np.subtract(padded.shape, window_dimensions) + 1
    corners = itertools.product(*map(range, window_dimensions))
    views = [jax.lax.slice(padded, at, (spans + at).tolist(), window_strides) for at in corners]
    return reduce(combine, views)


def _scan(
    *operands: Array,
    jaxpr: Jaxpr,
    length: int,
    reverse: bool,
    ft_in: Any,
    **_: Any,
) -> list[Array]:
    if length > _LONGEST_SCAN:
        raise Unsupported(f"a scan of over {_LONGEST_SCAN} steps")
    num_consts, num_carry = map(len, ft_in.unpack()[:2])
    consts = operands[:num_consts]
    carry = operands[num_consts : num_consts + num_carry]
    sequences = operands[num_consts + num_carry :]
    outputs = {}
    for step in reversed(range(length)) if reverse else range(length):
        results = jaxpr_as_fun(jaxpr)(*consts, *carry, *(x[step] for x in sequences))
        carry = results[:num_carry]
        outputs[step] = results[num_carry:]
    by_output = zip(*(outputs[step] for step in range(length)), strict=True)
    return [*carry, *map(jnp.stack, by_output)]


REWRITES: dict[str, Callable[..., Any]] = {
    "neg": lambda x: x * -1,
    "square": lambda x: x * x,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "ceil": lambda x: -jnp.floor(-x),
    "ne": lambda a, b: ~(a == b),
    "is_finite": lambda x: abs(x) < math.inf,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(jnp.minimum(-x, _LARGEST_EXPONENT))),
    "expm1": lambda x, **_: jnp.where(abs(x) < _NEAR_ZERO, x * (1 + x / 2), jnp.exp(x) - 1),
    "exp2": lambda x, **_: jnp.exp(x * math.log(2)),
    "log1p": lambda x, **_: jnp.where(abs(x) < _NEAR_ZERO, x * (1 - x / 2), jnp.log(1 + x)),
    "tan": lambda x, **_: jnp.sin(x) / jnp.cos(x),
    "sinh": lambda x, **_: (jnp.exp(x) - jnp.exp(-x)) / 2,
    "cosh": lambda x, **_: (jnp.exp(x) + jnp.exp(-x)) / 2,
    "erf": lambda x, **_: 1 - _erfc(x),
    "erfc": _erfc,
    "integer_pow": _integer_pow,
    "pow": _pow,
    "cumsum": _cumsum,
    "reduce_window_sum": partial(_pool, jnp.add, 0.0),
    "reduce_window_max": partial(_pool, jnp.maximum, -math.inf),
    "scan": _scan,
}
