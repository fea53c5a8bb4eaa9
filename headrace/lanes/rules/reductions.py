"""Sums and their kin, running totals, and matrix products."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from headrace.lanes.rules.elementwise import add, convert, less, maximum, minimum, multiply
from headrace.lanes.rules.site import Nodes, Rule, Site
from headrace.lanes.scalar import Scalar

Combine = Callable[[Any, Scalar, Scalar], Scalar]


def _grouped(x: Nodes, *groups: Sequence[int]) -> Nodes:
    """`x` with its other axes merged into the first, then one axis for each group of axes."""
    others = [axis for axis in range(x.ndim) if all(axis not in group for group in groups)]
    order = [others, *groups]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in order]
    return x.transpose([axis for group in order for axis in group]).reshape(sizes)


def _reduce(combine: Combine, empty: int | None, site: Site, x: Nodes) -> Nodes:
    columns = _grouped(x, site["axes"]).T
    if not len(columns):  # JAX itself refuses the maximum or minimum of nothing
        return site.constant(np.full(site.out.shape, empty).astype(site.out.dtype))
    total = reduce(partial(site.each, partial(combine, site.in_dtype)), columns)
    return total.reshape(site.out.shape)


def _running(combine: Combine, site: Site, x: Nodes) -> Nodes:
    if not x.size:
        return x
    way = -1 if site["reverse"] else 1
    parts = np.moveaxis(x, site["axis"], 0)[::way]
    totals = list(accumulate(parts, partial(site.each, partial(combine, site.in_dtype))))
    return np.stack(totals[::way], site["axis"])


def _position(largest: bool, site: Site, x: Nodes) -> Nodes:
    def first_best(best: Scalar, *rest: Scalar) -> Scalar:
        index = best.like(0, "i")
        for number, value in enumerate(rest, 1):
            wins = less(site.in_dtype, *((best, value) if largest else (value, best)))
            if value.kind == "f":
                wins = wins | (value.is_nan() & ~best.is_nan())
            best, index = wins.pick(value, best), wins.pick(number, index)
        return index

    site.graph.spend(x.size)
    return site.each(first_best, *_grouped(x, site["axes"]).T).reshape(site.out.shape)


def _dot_general(site: Site, *operands: Nodes) -> Nodes:
    dtype = site.out.dtype
    summed, batched = site["dimension_numbers"]
    left, right = (
        _grouped(site.each(partial(convert, var.aval.dtype, dtype), x), batch, inner).T
        for x, var, batch, inner in zip(operands, site.eqn.invars, batched, summed, strict=True)
    )  # both [summed, batch, free]
    site.graph.spend(left.size * right.shape[2])

    def add_product(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return add(dtype, total, multiply(dtype, a, b))

    total = np.broadcast_to(site.constant(0), (left.shape[1], left.shape[2], right.shape[2]))
    for a, b in zip(left, right, strict=True):
        total = site.each(add_product, total, a[:, :, None], b[:, None, :])
    return total.reshape(site.out.shape)


RULES: dict[str, Rule] = {
    "reduce_sum": partial(_reduce, add, 0),
    "reduce_prod": partial(_reduce, multiply, 1),
    "reduce_max": partial(_reduce, maximum, None),
    "reduce_min": partial(_reduce, minimum, None),
    "reduce_and": partial(_reduce, lambda dtype, a, b: a & b, -1),
    "reduce_or": partial(_reduce, lambda dtype, a, b: a | b, 0),
    "reduce_xor": partial(_reduce, lambda dtype, a, b: a ^ b, 0),
    "cumsum": partial(_running, add),
    "cumprod": partial(_running, multiply),
    "cummax": partial(_running, maximum),
    "cummin": partial(_running, minimum),
    "argmax": partial(_position, True),
    "argmin": partial(_position, False),
    "dot_general": _dot_general,
}
