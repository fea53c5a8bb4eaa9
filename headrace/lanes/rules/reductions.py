"""Sums and their kin, running totals, and matrix products."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from headrace.lanes.matmul import Product
from headrace.lanes.rules.elementwise import add, convert, less, maximum, minimum, multiply
from headrace.lanes.rules.site import Nodes, Rule, Site
from headrace.lanes.scalar import Scalar

_DENSE_TERMS = 1500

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
    site.graph.spend(left.size * right.shape[2] // 8)
    if dtype == np.float32 and (dense := _as_loops(site, left, right)) is not None:
        return dense.reshape(site.out.shape)

    def add_product(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return add(dtype, total, multiply(dtype, a, b))

    total = np.broadcast_to(site.constant(0), (left.shape[1], left.shape[2], right.shape[2]))
    for a, b in zip(left, right, strict=True):
        total = site.each(add_product, total, a[:, :, None], b[:, None, :])
    return total.reshape(site.out.shape)


def _as_loops(site: Site, left: Nodes, right: Nodes) -> Nodes | None:
    """The products as "matmul" nodes; or None where nodes of their own would do less work."""
    (inner, batch, rows), columns, values = left.shape, right.shape[2], site.graph.values
    if min(rows, columns) < 6 or not left.size:
        return None
    nonzero = [np.vectorize(lambda node: values.get(node) != 0)(x) * 1.0 for x in (left, right)]
    terms = np.einsum("kbi,kbj->bij", *nonzero)
    is_constant = all(node in values for x in (left, right) for node in x.ravel().tolist())
    if is_constant or terms.sum() < batch * max(_DENSE_TERMS, rows * inner * columns / 3):
        return None
    entries = [
        site.graph.matmul(
            Product(rows, inner, columns), [*a.T.ravel().tolist(), *b.ravel().tolist()]
        )
        for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True)
    ]
    return np.where(terms > 0, np.reshape(entries, terms.shape), site.constant(0))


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
