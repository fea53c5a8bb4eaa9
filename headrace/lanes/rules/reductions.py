"""Sums and their kin, and running totals."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Rule, Site
from headrace.lanes.rules.elementwise import add, less, maximum, minimum, multiply

Combine = Callable[[Any, Scalar, Scalar], Scalar]


def grouped(x: Nodes, *groups: Sequence[int]) -> Nodes:
    """`x` with its other axes merged into the first, then one axis for each group of axes."""
    others = [axis for axis in range(x.ndim) if all(axis not in group for group in groups)]
    order = [others, *groups]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in order]
    return x.transpose([axis for group in order for axis in group]).reshape(sizes)


def _reduce(combine: Combine, empty: int | None, site: Site, x: Nodes) -> Nodes:
    columns = grouped(x, site["axes"]).T
    if not len(columns):  # JAX itself refuses the maximum or minimum of nothing
        return site.constant(np.full(site.out.shape, empty).astype(site.out.dtype))
    pair = partial(site.each, partial(combine, site.in_dtype))
    # In short runs, which the core overlaps: one long chain would wait on each addition in turn.
    totals = [reduce(pair, columns[n : n + 8]) for n in range(0, len(columns), 8)]
    return reduce(pair, totals).reshape(site.out.shape)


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
            low, high = (best, value) if largest else (value, best)
            if value.kind == "f":  # the first NaN wins
                wins = ~(high.op("le", low) | best.is_nan())
            else:
                wins = less(site.in_dtype, low, high)
            best, index = wins.pick(value, best), wins.pick(number, index)
        return index

    site.graph.spend(x.size // 8)
    return site.each(first_best, *grouped(x, site["axes"]).T).reshape(site.out.shape)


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
}
