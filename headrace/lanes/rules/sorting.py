"""Sorting with a fixed network of compares, since lanes cannot branch apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace.lanes.rules.elementwise import less, typed
from headrace.lanes.rules.site import Nodes, Rule, Site, constants
from headrace.lanes.scalar import Scalar


def _network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs to put in order, in turn: Batcher's merge exchange (Knuth, algorithm 5.2.2M)."""
    top = step = 1 << (count - 1).bit_length() >> 1
    while step:
        span, match, gap = top, 0, step
        while gap:
            yield from ((i, i + gap) for i in range(count - gap) if i & step == match)
            span, match, gap = span >> 1, step, span - step
        step >>= 1


def _total_order(x: Scalar) -> Scalar:
    """A float as an integer that sorts the same way, with NaN beyond infinity."""
    bits = x.op("to_bits")
    return (bits < 0).pick(bits ^ (2**31 - 1), bits)


def _precedes(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    """`a < b` in the total order, by which `searchsorted` compares."""
    if a.kind == "f":
        return _total_order(a) < _total_order(b)
    return less(dtype, a, b)


def _sort_key(x: Scalar) -> Scalar:
    """JAX's sort takes both zeros as equal, and puts every NaN last."""
    return x.is_nan().pick(2**31 - 1, x.equals(0).pick(0, _total_order(x)))


def _sorted(site: Site, keys: list[tuple[Nodes, np.dtype]], carried: list[Nodes]) -> list[Nodes]:
    """`carried` in the stable order of `keys` along the first axis, and each one's old position."""
    shape, int32 = carried[0].shape, np.dtype(np.int32)
    keys = [*keys, (constants(site.graph, np.indices(shape)[0], int32), int32)]
    columns = [np.array(column) for column in (*(key for key, _ in keys), *carried)]

    def comes_first(*pairs: Scalar) -> Scalar:
        first = pairs[0].like(False, "b")
        for (_, dtype), a, b in reversed(list(zip(keys, pairs[::2], pairs[1::2], strict=True))):
            first = less(dtype, a, b) | (a.equals(b) & first)
        return first

    for i, j in _network(shape[0]):
        swap = site.each(comes_first, *(c[n, ...] for c in columns[: len(keys)] for n in (j, i)))
        for column in columns:
            low, high = column[i, ...].copy(), column[j, ...].copy()
            column[i], column[j] = site.select(swap, high, low), site.select(swap, low, high)
    return [*columns[len(keys) :], columns[len(keys) - 1]]


def _sort(site: Site, *operands: Nodes) -> list[Nodes]:
    axis, keys = site["dimension"], []
    arrays = [np.moveaxis(x, axis, 0) for x in operands]
    for x, var in zip(arrays[: site["num_keys"]], site.eqn.invars, strict=False):
        dtype = var.aval.dtype
        keys.append(
            (site.each(_sort_key, x), np.dtype(np.int32)) if dtype.kind == "f" else (x, dtype)
        )
    return [np.moveaxis(x, 0, axis) for x in _sorted(site, keys, arrays)[:-1]]


def _top_k(site: Site, x: Nodes) -> list[Nodes]:
    axis, is_float = site.eqn.params.get("axis", -1), site.in_dtype.kind == "f"
    x = np.moveaxis(x, axis, 0)
    descending = site.each(lambda value: ~(_total_order(value) if is_float else value), x)
    key = (descending, np.dtype(np.int32) if is_float else site.in_dtype)
    return [np.moveaxis(y[: site["k"]], 0, axis) for y in _sorted(site, [key], [x])]


RULES: dict[str, Rule] = {
    "sort": _sort,
    "top_k": _top_k,
    "lt_to": typed(_precedes),
    "le_to": typed(lambda dtype, a, b: ~_precedes(dtype, b, a)),
    "eq_to": typed(lambda dtype, a, b: ~(_precedes(dtype, a, b) | _precedes(dtype, b, a))),
}
