"""Convolutions, pooling, and reductions by any function, in terms of simpler primitives."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from headrace.lanes.rules.context import Rule, Site
from headrace.lanes.rules.tracing import traced


def _windows(
    x: Array,
    filler: Any,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> Array:
    """Every window over the last `len(sizes)` axes of `x`, as [place in a window, *result]."""
    first = x.ndim - len(sizes)
    edges = [(low, high, gap - 1) for (low, high), gap in zip(padding, base_dilation, strict=True)]
    x = lax.pad(x, jnp.asarray(filler, x.dtype), [(0, 0, 0)] * first + edges)[None]
    steps = zip(sizes, strides, window_dilation, strict=True)
    for axis, (size, stride, gap) in enumerate(steps, first + 1):
        starts = max(x.shape[axis] - (size - 1) * gap, 0)
        offsets = np.minimum(np.arange(size) * gap, x.shape[axis]).tolist()
        shifted = [lax.slice_in_dim(x, at, at + starts, stride, axis) for at in offsets]
        x = lax.collapse(jnp.stack(shifted, 1), 0, 2)
    return x


def _convolve(site: Site, x: Array, kernel: Array) -> Array:
    x_axes, kernel_axes, result_axes = site["dimension_numbers"]
    x = x.transpose(x_axes)  # [batch, feature, *space]
    kernel = kernel.transpose(kernel_axes)  # [result's feature, feature, *space]
    windows = _windows(
        x,
        0,
        kernel.shape[2:],
        site["window_strides"],
        site["padding"],
        site["lhs_dilation"],
        site["rhs_dilation"],
    )
    # Each group of the result's features sees one group of the batch, or one of the features.
    batch_groups, feature_groups = site["batch_group_count"], site["feature_group_count"]
    places, batch, _, *space = windows.shape
    features = kernel.shape[1]
    windows = windows.reshape(
        places, batch_groups, batch // batch_groups, feature_groups, features, *space
    )
    kernel = kernel.reshape(batch_groups, feature_groups, -1, features, places)
    result = jnp.einsum(
        "pgbhi...,ghoip->bgho...", windows, kernel, preferred_element_type=site.out.dtype
    )
    return lax.collapse(result, 1, 4).transpose(np.argsort(result_axes).tolist())


def _pooling_windows(site: Site, x: Array, filler: Any) -> Array:
    names = ("window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation")
    return _windows(x, filler, *(site[name] for name in names))


def _pool_sum(site: Site, x: Array) -> Array:
    return lax.reduce_sum(_pooling_windows(site, x, 0), (0,))


def _pool_extreme(largest: bool, site: Site, x: Array) -> Array:
    low: float = -math.inf
    high: float = math.inf
    if x.dtype.kind == "b":
        low, high = False, True
    elif x.dtype.kind != "f":
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    if largest:
        return _pooling_windows(site, x, low).max(0)
    return _pooling_windows(site, x, high).min(0)


def _fold(combine: ClosedJaxpr, initial: Sequence[Array], arrays: list[Array]) -> list[Array]:
    """Reduce the first axis of `arrays` together, by a jaxpr from totals and items to totals."""
    shape = arrays[0].shape[1:]
    step: Callable[..., list[Array]] = jaxpr_as_fun(combine)
    for _ in shape:
        step = jax.vmap(step)
    first = [jnp.broadcast_to(value, shape) for value in initial]
    return lax.scan(lambda totals, items: (step(*totals, *items), None), first, arrays)[0]


def _pool(site: Site, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    arrays, initial = operands[:count], operands[count:]
    windows = [_pooling_windows(site, x, value) for x, value in zip(arrays, initial, strict=True)]
    return _fold(ClosedJaxpr(site["jaxpr"], site["consts"]), initial, windows)


def _reduce(site: Site, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    axes = sorted(site["dimensions"])
    moved = [jnp.moveaxis(x, axes, range(len(axes))) for x in operands[:count]]
    return _fold(site["jaxpr"], operands[count:], [lax.collapse(x, 0, len(axes)) for x in moved])


def _running_logsumexp(site: Site, x: Array) -> Array:
    return lax.associative_scan(jnp.logaddexp, x, site["reverse"], site["axis"])


RULES: dict[str, Rule] = {
    "conv_general_dilated": traced(_convolve),
    "reduce_window_sum": traced(_pool_sum),
    "reduce_window_max": traced(partial(_pool_extreme, True)),
    "reduce_window_min": traced(partial(_pool_extreme, False)),
    "reduce_window": traced(_pool),
    "reduce": traced(_reduce),
    "cumlogsumexp": traced(_running_logsumexp),
}
