"""Lowering rules for convolutions, pooling and reductions by any function, written in JAX."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, jaxpr_as_fun
from jax.typing import ArrayLike

from headrace.lanes.rules.context import Context, Rule
from headrace.lanes.rules.tracing import traced


def _windows(
    x: Array,
    fill_value: ArrayLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> Array:
    """Every window over the last `len(sizes)` axes of `x`, as [offset in a window, *result]."""
    first = x.ndim - len(sizes)
    edges = [(low, high, gap - 1) for (low, high), gap in zip(padding, base_dilation, strict=True)]
    x = lax.pad(x, jnp.asarray(fill_value, x.dtype), [(0, 0, 0)] * first + edges)[None]
    steps = zip(sizes, strides, window_dilation, strict=True)
    for axis, (size, stride, gap) in enumerate(steps, first + 1):
        starts = max(x.shape[axis] - (size - 1) * gap, 0)
        offsets = np.minimum(np.arange(size) * gap, x.shape[axis]).tolist()
        shifted = [lax.slice_in_dim(x, at, at + starts, stride, axis) for at in offsets]
        x = lax.collapse(jnp.stack(shifted, 1), 0, 2)
    return x


def _convolve(ctx: Context, x: Array, kernel: Array) -> Array:
    x_axes, kernel_axes, result_axes = ctx.params["dimension_numbers"]
    x = x.transpose(x_axes)  # [batch, feature, *space]
    kernel = kernel.transpose(kernel_axes)  # [result's feature, feature, *space]
    windows = _windows(
        x,
        0,
        kernel.shape[2:],
        ctx.params["window_strides"],
        ctx.params["padding"],
        ctx.params["lhs_dilation"],
        ctx.params["rhs_dilation"],
    )
    # Each group of the result's features sees one group of the batch, or one of the features.
    batch_groups = ctx.params["batch_group_count"]
    feature_groups = ctx.params["feature_group_count"]
    taps, batch, _, *space = windows.shape
    features = kernel.shape[1]
    windows = windows.reshape(
        taps, batch_groups, batch // batch_groups, feature_groups, features, *space
    )
    kernel = kernel.reshape(batch_groups, feature_groups, -1, features, taps)
    result = jnp.einsum(
        "pgbhi...,ghoip->bgho...", windows, kernel, preferred_element_type=ctx.out_aval.dtype
    )
    return lax.collapse(result, 1, 4).transpose(np.argsort(result_axes).tolist())


def _pooling_windows(ctx: Context, x: Array, fill_value: ArrayLike) -> Array:
    names = ("window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation")
    return _windows(x, fill_value, *(ctx.params[name] for name in names))


def _pool_sum(ctx: Context, x: Array) -> Array:
    return lax.reduce_sum(_pooling_windows(ctx, x, 0), (0,))


def _pool_extreme(largest: bool, ctx: Context, x: Array) -> Array:
    low: float = -math.inf
    high: float = math.inf
    if x.dtype.kind == "b":
        low, high = False, True
    elif x.dtype.kind != "f":
        low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    if largest:
        return _pooling_windows(ctx, x, low).max(0)
    return _pooling_windows(ctx, x, high).min(0)


def _fold(combine: Jaxpr, initial: Sequence[Array], arrays: list[Array]) -> list[Array]:
    """Reduces the first axis of `arrays` together, by a jaxpr from totals and items to totals."""
    shape = arrays[0].shape[1:]
    step: Callable[..., list[Array]] = jaxpr_as_fun(combine)
    for _ in shape:
        step = jax.vmap(step)
    first = [jnp.broadcast_to(value, shape) for value in initial]
    return lax.scan(lambda totals, items: (step(*totals, *items), None), first, arrays)[0]


def _pool(ctx: Context, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    arrays = operands[:count]
    initial = operands[count:]
    windows = [_pooling_windows(ctx, x, value) for x, value in zip(arrays, initial, strict=True)]
    return _fold(ctx.params["jaxpr"].with_consts(ctx.params["consts"]), initial, windows)


def _reduce(ctx: Context, *operands: Array) -> list[Array]:
    count = len(operands) // 2
    axes = sorted(ctx.params["dimensions"])
    moved = [jnp.moveaxis(x, axes, range(len(axes))) for x in operands[:count]]
    merged = [lax.collapse(x, 0, len(axes)) for x in moved]
    return _fold(ctx.params["jaxpr"], operands[count:], merged)


def _cumulative_logsumexp(ctx: Context, x: Array) -> Array:
    return lax.associative_scan(jnp.logaddexp, x, ctx.params["reverse"], ctx.params["axis"])


RULES: dict[str, Rule] = {
    "conv_general_dilated": traced(_convolve),
    "reduce_window_sum": traced(_pool_sum),
    "reduce_window_max": traced(partial(_pool_extreme, True)),
    "reduce_window_min": traced(partial(_pool_extreme, False)),
    "reduce_window": traced(_pool),
    "reduce": traced(_reduce),
    "cumlogsumexp": traced(_cumulative_logsumexp),
}
