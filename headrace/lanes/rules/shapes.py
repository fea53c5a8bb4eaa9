"""Lowering rules for primitives that only rearrange nodes, and so cost nothing at run time."""

import numpy as np

from headrace.lanes.jaxprs import stored_dtype, stored_shape
from headrace.lanes.rules.context import Context, Nodes, Rule, constant_nodes


def _broadcast_in_dim(ctx: Context, x: Nodes) -> Nodes:
    shape = stored_shape(ctx.out_aval)
    axes = ctx.params["broadcast_dimensions"]
    aligned = [1] * len(ctx.params["shape"])
    for axis, size in zip(axes, x.shape, strict=False):
        aligned[axis] = size
    return np.broadcast_to(x.reshape((*aligned, *x.shape[len(axes) :])), shape)


def _permute(x: Nodes, axes: tuple[int, ...]) -> Nodes:
    return x.transpose((*axes, *range(len(axes), x.ndim)))


def _reshape(ctx: Context, x: Nodes) -> Nodes:
    return _permute(x, ctx.params.get("dimensions") or ()).reshape(stored_shape(ctx.out_aval))


def _slice(ctx: Context, x: Nodes) -> Nodes:
    strides = ctx.params["strides"] or [1] * len(ctx.params["start_indices"])
    return x[tuple(map(slice, ctx.params["start_indices"], ctx.params["limit_indices"], strides))]


def _pad(ctx: Context, x: Nodes, fill_value: Nodes) -> Nodes:
    padded = np.broadcast_to(fill_value, stored_shape(ctx.out_aval)).copy()
    sources = []
    targets = []
    for axis, (low, _, gap) in enumerate(ctx.params["padding_config"]):
        positions = low + np.arange(x.shape[axis]) * (gap + 1)
        inside = (positions >= 0) & (positions < padded.shape[axis])  # negative padding crops
        sources.append(np.flatnonzero(inside))
        targets.append(positions[inside])
    padded[np.ix_(*targets)] = x[np.ix_(*sources)]
    return padded


def _tile(ctx: Context, x: Nodes) -> Nodes:
    repeats = ctx.params["reps"]
    key_axes = (1,) * (x.ndim - len(repeats))
    return np.tile(x, (*repeats, *key_axes))


def _iota(ctx: Context) -> Nodes:
    return ctx.constant(np.indices(ctx.params["shape"])[ctx.params["dimension"]])


def _empty(ctx: Context) -> Nodes:
    """Zeros, which is what XLA gives on a CPU."""
    zeros = np.zeros(stored_shape(ctx.out_aval))
    return constant_nodes(ctx.graph, zeros, stored_dtype(ctx.out_aval))


def unchanged(ctx: Context, *arrays: Nodes) -> list[Nodes]:
    return list(arrays)


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": lambda ctx, x: x.reshape(stored_shape(ctx.out_aval)),
    "transpose": lambda ctx, x: _permute(x, ctx.params["permutation"]),
    "slice": _slice,
    "rev": lambda ctx, x: np.flip(x, ctx.params["dimensions"]),
    "concatenate": lambda ctx, *xs: np.concatenate(xs, ctx.params["dimension"]),
    "stack": lambda ctx, *xs: np.stack(xs, ctx.params["axis"]),
    "unstack": lambda ctx, x: list(np.moveaxis(x, ctx.params["axis"], 0)),
    "split": lambda ctx, x: np.split(x, np.cumsum(ctx.params["sizes"])[:-1], ctx.params["axis"]),
    "tile": _tile,
    "pad": _pad,
    "iota": _iota,
    "empty": _empty,
    "empty2": _empty,
    **dict.fromkeys(
        ("copy", "device_put", "stop_gradient", "optimization_barrier", "name"), unchanged
    ),
}
