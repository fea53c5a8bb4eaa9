"""Primitives that only move node numbers about, and so cost nothing at run time."""

import numpy as np

from headrace.lanes.rules.context import Nodes, Rule, Site, constants, is_key, stored_shape


def _broadcast_in_dim(site: Site, x: Nodes) -> Nodes:
    shape, axes = stored_shape(site.out), site["broadcast_dimensions"]
    lined_up = [1] * len(site["shape"])
    for axis, size in zip(axes, x.shape, strict=False):
        lined_up[axis] = size
    return np.broadcast_to(x.reshape((*lined_up, *x.shape[len(axes) :])), shape)


def _permute(x: Nodes, axes: tuple[int, ...]) -> Nodes:
    return x.transpose((*axes, *range(len(axes), x.ndim)))


def _reshape(site: Site, x: Nodes) -> Nodes:
    return _permute(x, site.eqn.params.get("dimensions") or ()).reshape(stored_shape(site.out))


def _slice(site: Site, x: Nodes) -> Nodes:
    strides = site["strides"] or [1] * len(site["start_indices"])
    return x[tuple(map(slice, site["start_indices"], site["limit_indices"], strides))]


def _pad(site: Site, x: Nodes, filler: Nodes) -> Nodes:
    padded = np.broadcast_to(filler, stored_shape(site.out)).copy()
    sources, targets = [], []
    for axis, (low, _, gap) in enumerate(site["padding_config"]):
        places = low + np.arange(x.shape[axis]) * (gap + 1)
        inside = (places >= 0) & (places < padded.shape[axis])  # negative padding crops
        sources.append(np.flatnonzero(inside))
        targets.append(places[inside])
    padded[np.ix_(*targets)] = x[np.ix_(*sources)]
    return padded


def _iota(site: Site) -> Nodes:
    return site.constant(np.indices(site["shape"])[site["dimension"]])


def _empty(site: Site) -> Nodes:
    """Zeros, which is what XLA gives on a CPU."""
    dtype = np.dtype(np.uint32) if is_key(site.out.dtype) else site.out.dtype
    return constants(site.graph, np.zeros(stored_shape(site.out)), dtype)


def unchanged(site: Site, *arrays: Nodes) -> list[Nodes]:
    return list(arrays)


RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": lambda site, x: x.reshape(stored_shape(site.out)),
    "transpose": lambda site, x: _permute(x, site["permutation"]),
    "slice": _slice,
    "rev": lambda site, x: np.flip(x, site["dimensions"]),
    "concatenate": lambda site, *xs: np.concatenate(xs, site["dimension"]),
    "stack": lambda site, *xs: np.stack(xs, site["axis"]),
    "unstack": lambda site, x: list(np.moveaxis(x, site["axis"], 0)),
    "split": lambda site, x: np.split(x, np.cumsum(site["sizes"])[:-1], site["axis"]),
    "tile": lambda site, x: np.tile(x, (*site["reps"], *[1] * (x.ndim - len(site["reps"])))),
    "pad": _pad,
    "iota": _iota,
    "empty": _empty,
    "empty2": _empty,
    **dict.fromkeys(
        ("copy", "device_put", "stop_gradient", "optimization_barrier", "name"), unchanged
    ),
}
