"""Sorting with a fixed network of compares, since lanes cannot branch apart."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Rule, Site, constants
from headrace.lanes.rules.elementwise import less, typed

_INSERTED_A_TRIP = 4
_LEAST_INSERTED = 32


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
    axis, k = site.eqn.params.get("axis", -1), site["k"]
    x = np.moveaxis(x, axis, 0)
    is_float = site.in_dtype.kind == "f"
    descending = site.each(lambda value: ~(_total_order(value) if is_float else value), x)
    dtype = np.dtype(np.int32) if is_float else site.in_dtype
    inserted = (len(x) - k) // _INSERTED_A_TRIP * _INSERTED_A_TRIP
    if not k or inserted < max(k, _LEAST_INSERTED):
        results = _sorted(site, [(descending, dtype)], [x])
        return [np.moveaxis(y[:k], 0, axis) for y in results]
    first, rest = descending[:-inserted], descending[-inserted:]
    keys, places = (y[:k] for y in _sorted(site, [(first, dtype)], [first]))
    shapes = [jax.ShapeDtypeStruct(y.shape, dtype) for y in (keys, rest)]
    shapes += [jax.ShapeDtypeStruct(places.shape, np.int32)]
    shapes += [jax.ShapeDtypeStruct(x.shape, site.in_dtype)]
    results = site.call(jax.make_jaxpr(_insert_all)(*shapes), [keys, rest, places, x])
    return [np.moveaxis(y, 0, axis) for y in results]


def _insert_all(keys: Any, rest: Any, places: Any, x: Any) -> tuple[Any, Any]:
    """The values and places of the least keys, given those of all but the `rest` of `x`.

    This is a loop, whose code does not grow with the length of `x`.
    """

    def insert(kept: Any, goes_before: Any, new: Any) -> Any:
        moved_down = jnp.where(goes_before[:-1], kept[:-1], new)
        return jnp.where(goes_before, jnp.concatenate([new[None], moved_down]), kept)

    def trip(carry: Any, new_keys: Any) -> Any:
        keys, places, place = carry
        for n, key in enumerate(new_keys):
            goes_before = key < keys
            keys = insert(keys, goes_before, key)
            places = insert(places, goes_before, jnp.full(key.shape, place + n))
        return (keys, places, place + len(new_keys)), None

    trips = rest.reshape(-1, _INSERTED_A_TRIP, *rest.shape[1:])
    (_, places, _), _ = jax.lax.scan(trip, (keys, places, jnp.int32(len(x) - len(rest))), trips)
    return jnp.take_along_axis(x, places, 0, mode="promise_in_bounds"), places


RULES: dict[str, Rule] = {
    "sort": _sort,
    "top_k": _top_k,
    "lt_to": typed(_precedes),
    "le_to": typed(lambda dtype, a, b: ~_precedes(dtype, b, a)),
    "eq_to": typed(lambda dtype, a, b: ~(_precedes(dtype, a, b) | _precedes(dtype, b, a))),
}
