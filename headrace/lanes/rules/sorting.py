"""Lowering rules for sorting. They use a sorting network, since all lanes run the same code."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from headrace.lanes.ir.arithmetic import DType, less
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Context, Nodes, Rule, constant_nodes
from headrace.lanes.rules.elementwise import typed

_INSERTIONS_PER_TRIP = 4

_Carry = tuple[Array, Array, Array]  # the best keys so far, their positions, and the next position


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
    return (bits < 0).select(bits ^ (2**31 - 1), bits)


def _precedes(dtype: DType, a: Scalar, b: Scalar) -> Scalar:
    """`a < b` in the total order, by which `searchsorted` compares."""
    if a.kind == "f":
        return _total_order(a) < _total_order(b)
    return less(dtype, a, b)


def _sort_key(x: Scalar) -> Scalar:
    """JAX's sort takes both zeros as equal, and puts every NaN last."""
    return x.is_nan().select(2**31 - 1, x.equals(0).select(0, _total_order(x)))


def _sorted(ctx: Context, keys: list[tuple[Nodes, DType]], payloads: list[Nodes]) -> list[Nodes]:
    """Stably sorts `payloads` by `keys` along the first axis. The last result is the argsort."""
    shape = payloads[0].shape
    int32 = np.dtype(np.int32)
    keys = [*keys, (constant_nodes(ctx.graph, np.indices(shape)[0], int32), int32)]
    columns = [np.array(column) for column in (*(key for key, _ in keys), *payloads)]

    def comes_first(*pairs: Scalar) -> Scalar:
        first = pairs[0].lift(False, "b")
        for (_, dtype), a, b in reversed(list(zip(keys, pairs[::2], pairs[1::2], strict=True))):
            first = less(dtype, a, b) | (a.equals(b) & first)
        return first

    for i, j in _network(shape[0]):
        swap = ctx.map(comes_first, *(c[n, ...] for c in columns[: len(keys)] for n in (j, i)))
        for column in columns:
            low = column[i, ...].copy()
            high = column[j, ...].copy()
            column[i] = ctx.select(swap, high, low)
            column[j] = ctx.select(swap, low, high)
    return [*columns[len(keys) :], columns[len(keys) - 1]]


def _sort(ctx: Context, *operands: Nodes) -> list[Nodes]:
    axis = ctx.params["dimension"]
    keys: list[tuple[Nodes, DType]] = []
    arrays = [np.moveaxis(x, axis, 0) for x in operands]
    for x, var in zip(arrays[: ctx.params["num_keys"]], ctx.eqn.invars, strict=False):
        if var.aval.dtype.kind == "f":
            keys.append((ctx.map(_sort_key, x), np.dtype(np.int32)))
        else:
            keys.append((x, var.aval.dtype))
    return [np.moveaxis(x, 0, axis) for x in _sorted(ctx, keys, arrays)[:-1]]


def _top_k(ctx: Context, x: Nodes) -> list[Nodes]:
    """Sorts a short array whole. Of a long one it sorts a few, and inserts the rest in a loop."""
    axis = ctx.params.get("axis", -1)
    k = ctx.params["k"]
    x = np.moveaxis(x, axis, 0)
    is_float = ctx.in_dtype.kind == "f"
    descending = ctx.map(lambda value: ~(_total_order(value) if is_float else value), x)
    dtype = np.dtype(np.int32) if is_float else ctx.in_dtype
    inserted = (len(x) - k) // _INSERTIONS_PER_TRIP * _INSERTIONS_PER_TRIP
    if not k or inserted < max(k, ctx.graph.thresholds.min_top_k_insertions):
        results = _sorted(ctx, [(descending, dtype)], [x])
        return [np.moveaxis(y[:k], 0, axis) for y in results]
    first = descending[:-inserted]
    rest = descending[-inserted:]
    keys, positions = (y[:k] for y in _sorted(ctx, [(first, dtype)], [first]))
    shapes = [jax.ShapeDtypeStruct(y.shape, dtype) for y in (keys, rest)]
    shapes += [jax.ShapeDtypeStruct(positions.shape, np.int32)]
    shapes += [jax.ShapeDtypeStruct(x.shape, ctx.in_dtype)]
    results = ctx.lower_jaxpr(jax.make_jaxpr(_insert_all)(*shapes), [keys, rest, positions, x])
    return [np.moveaxis(y, 0, axis) for y in results]


def _insert_all(keys: Array, rest: Array, positions: Array, x: Array) -> tuple[Array, Array]:
    """The values and positions of the least keys, given those of all but the `rest` of `x`.

    This is a loop, whose code does not grow with the length of `x`.
    """

    def insert(kept: Array, goes_before: Array, new: Array) -> Array:
        moved_down = jnp.where(goes_before[:-1], kept[:-1], new)
        return jnp.where(goes_before, jnp.concatenate([new[None], moved_down]), kept)

    def trip(carry: _Carry, new_keys: Array) -> tuple[_Carry, None]:
        keys, positions, position = carry
        for n, key in enumerate(new_keys):
            goes_before = key < keys
            keys = insert(keys, goes_before, key)
            positions = insert(positions, goes_before, jnp.full(key.shape, position + n))
        return (keys, positions, position + len(new_keys)), None

    trips = rest.reshape(-1, _INSERTIONS_PER_TRIP, *rest.shape[1:])
    (_, positions, _), _ = jax.lax.scan(
        trip, (keys, positions, jnp.int32(len(x) - len(rest))), trips
    )
    return jnp.take_along_axis(x, positions, 0, mode="promise_in_bounds"), positions


RULES: dict[str, Rule] = {
    "sort": _sort,
    "top_k": _top_k,
    "lt_to": typed(_precedes),
    "le_to": typed(lambda dtype, a, b: ~_precedes(dtype, b, a)),
    "eq_to": typed(lambda dtype, a, b: ~(_precedes(dtype, a, b) | _precedes(dtype, b, a))),
}
