"""Lowering rules for gathers, scatters and dynamic slices, which read or write array windows.

A read at a computed index is a load. A write at one is a select for each element in reach.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from headrace.lanes.ir import memory
from headrace.lanes.ir.arithmetic import BinaryOp, DType, add, maximum, minimum, multiply
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import is_key, stored_dtype, stored_shape
from headrace.lanes.rules.context import Context, Nodes, Rule, Table, Value, constant_nodes

_BatchAxes = Sequence[tuple[int, int]]  # each batch axis of the operand, with that of the indices


class _Window:
    """A window of `sizes` whose corner, clamped into the array, may differ from lane to lane."""

    def __init__(
        self, ctx: Context, shape: Sequence[int], sizes: Sequence[int], corner: Sequence[Scalar]
    ) -> None:
        self._ctx = ctx
        self._sizes = sizes
        self._true = Scalar(ctx.graph, ctx.graph.const("b", True))
        self.in_bounds = self._true
        self._corner: list[Scalar] = []
        self._starts: list[Sequence[int]] = []  # those that each axis could have
        for length, size, start in zip(shape, sizes, corner, strict=False):
            clamped = start.lift(0) if length == size else start.clip(0, length - size)
            self.in_bounds = self.in_bounds & clamped.equals(start)
            self._corner.append(clamped)
            self._starts.append(
                range(length - size + 1) if clamped.constant is None else [clamped.constant]
            )

    def _placements(self) -> Iterator[tuple[tuple[Any, ...], Scalar]]:
        """Each place where the window could be: its index, and the mask of the lanes there."""
        for starts in product(*self._starts):
            here = self._true
            slices = []
            for corner, start, size in zip(self._corner, starts, self._sizes, strict=True):
                here = here & corner.equals(start)
                slices.append(slice(start, start + size))
            yield (*slices, ...), here

    def read(self, x: Value) -> Nodes:
        if isinstance(x, Table):
            index = _flat_index(self._corner, x.shape)
            offsets = _offsets(self._sizes, x.shape)
            nodes = [x.load(index, offset) for offset in offsets]
            return np.array(nodes, np.int64).reshape(self._sizes)
        dynamic = [axis for axis, start in enumerate(self._corner) if start.constant is None]
        cut: list[Any] = [
            slice(None) if start.constant is None else slice(start.constant, start.constant + size)
            for start, size in zip(self._corner, self._sizes, strict=True)
        ]
        reachable = x[(*cut, ...)]
        if not dynamic:
            return reachable
        last = range(-len(dynamic), 0)
        window = self._read_along(np.moveaxis(reachable, dynamic, last), dynamic)
        return np.moveaxis(window, last, dynamic)

    def _read_along(self, reachable: Nodes, dynamic: list[int]) -> Nodes:
        """The window of `reachable`, whose last axes are the `dynamic` ones."""
        graph = self._ctx.graph
        lengths = reachable.shape[-len(dynamic) :]
        sizes = [self._sizes[axis] for axis in dynamic]
        index = _flat_index([self._corner[axis] for axis in dynamic], lengths)
        starts = _offsets([len(self._starts[axis]) for axis in dynamic], lengths)
        offsets = _offsets(sizes, lengths)

        def window(fibre: tuple[int, ...]) -> list[int]:
            if memory.prefers_load(index, fibre):
                view = memory.materialise(graph, fibre)
                return [view.load(index, offset, graph.kinds[fibre[0]]) for offset in offsets]
            columns = ([fibre[start + offset] for start in starts] for offset in offsets)
            return [memory.select_chain(index, starts, column) for column in columns]

        graph.charge(1 + reachable.size // 16)
        fibres = list(map(tuple, reachable.reshape(-1, math.prod(lengths)).tolist()))
        windows = {fibre: window(fibre) for fibre in dict.fromkeys(fibres)}
        nodes = np.array([windows[fibre] for fibre in fibres], np.int64)
        return nodes.reshape(*reachable.shape[: -len(dynamic)], *sizes)

    def write(
        self, x: Nodes, update_window: Callable[[Nodes], Nodes], drop_out_of_bounds: bool
    ) -> None:
        for place, here in self._placements():
            wanted = here & self.in_bounds if drop_out_of_bounds else here
            x[place] = self._ctx.select(wanted, update_window(x[place]), x[place])


def _flat_index(corner: Sequence[Scalar], shape: Sequence[int]) -> Scalar:
    index = corner[0]
    for start, length in zip(corner[1:], shape[1:], strict=True):
        index = index * length + start
    return index


def _offsets(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The flat offsets of a window of `sizes` at the start of an array of `shape`."""
    return np.ravel_multi_index(tuple(np.indices(sizes)), shape).ravel().tolist()


def _start(ctx: Context, operand: int, node: Nodes) -> Scalar:
    """A start index as a signed integer. `operand` is the position of the array it is from."""
    start = Scalar(ctx.graph, int(node))
    if ctx.eqn.invars[operand].aval.dtype == np.uint32:
        return (start < 0).select(2**31 - 1, start)
    return start


def _dynamic_slice(ctx: Context, x: Value, *starts: Nodes) -> Nodes:
    if not ctx.out_aval.size:
        return np.empty(stored_shape(ctx.out_aval), np.int64)
    corner = [_start(ctx, -1, start) for start in starts]
    return _Window(ctx, x.shape, ctx.params["slice_sizes"], corner).read(x)


def _dynamic_update_slice(ctx: Context, x: Nodes, update: Nodes, *starts: Nodes) -> Nodes:
    x = x.copy()
    corner = [_start(ctx, -1, start) for start in starts]
    window = _Window(ctx, x.shape, update.shape[: len(starts)], corner)
    window.write(x, lambda old: update, drop_out_of_bounds=False)
    return x


def _windows(
    ctx: Context,
    x: Value,
    indices: Nodes,
    sizes: Sequence[int],
    axes: Sequence[int],
    paired: _BatchAxes,
) -> Iterator[tuple[tuple[int, ...], _Window]]:
    """Each index vector's position and window."""
    zero = Scalar(ctx.graph, ctx.graph.const("i", 0))
    ctx.graph.charge(indices.size)
    for position in np.ndindex(indices.shape[:-1]):
        corner = [zero] * len(sizes)
        for axis, node in zip(axes, indices[position], strict=True):
            corner[axis] = _start(ctx, 1, node)
        for axis, index_axis in paired:
            corner[axis] = zero.lift(position[index_axis])
        yield position, _Window(ctx, x.shape, sizes, corner)


def _batch_first(x: Nodes, rank: int, window_axes: Sequence[int]) -> Nodes:
    """A view of `x` with the axes that go with index vectors in front."""
    batch_axes = [axis for axis in range(rank) if axis not in window_axes]
    return np.moveaxis(x, batch_axes, range(len(batch_axes)))


def _repeated_axes(x: Value, indices: Nodes, paired: _BatchAxes) -> list[int]:
    """The batch axes of `indices` along which every read is the same, as in a rolled loop."""

    def repeats(array: Value, axis: int) -> bool:
        return not isinstance(array, Table) and bool((array == array.take([0], axis)).all())

    partners = {index_axis: axis for axis, index_axis in paired}
    return [
        axis
        for axis in range(indices.ndim - 1)
        if repeats(indices, axis) and (axis not in partners or repeats(x, partners[axis]))
    ]


def _gather(ctx: Context, x: Value, indices: Nodes) -> Nodes:
    dims = ctx.params["dimension_numbers"]
    paired = list(zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True))
    result = np.empty(stored_shape(ctx.out_aval), np.int64)
    if not result.size:
        return result
    view = _batch_first(result, len(ctx.out_aval.shape), dims.offset_dims)
    repeated = _repeated_axes(x, indices, paired)
    distinct = tuple(slice(1 if axis in repeated else None) for axis in range(indices.ndim - 1))
    for position, window in _windows(
        ctx, x, indices[distinct], ctx.params["slice_sizes"], dims.start_index_map, paired
    ):
        value = window.read(x)
        if ctx.params["mode"].name == "FILL_OR_DROP" and window.in_bounds.constant is not True:
            fill_value = 2**32 - 1 if is_key(ctx.out_aval.dtype) else ctx.params["fill_value"]
            fill = constant_nodes(ctx.graph, fill_value, stored_dtype(ctx.out_aval))
            value = ctx.select(window.in_bounds, value, fill)
        view[position] = (
            value.reshape(view.shape[len(position) :]) if value.size > 1 else value.flat[0]
        )
    view[...] = view[(*distinct, ...)].copy()
    return result


def _scatter(combine: BinaryOp, ctx: Context, x: Nodes, indices: Nodes, updates: Nodes) -> Nodes:
    dims = ctx.params["dimension_numbers"]
    rank = len(ctx.out_aval.shape)
    if not updates.size:
        return x
    paired = list(zip(dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True))
    lengths = (updates.shape[axis] for axis in dims.update_window_dims)
    single = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    sizes = [1 if axis in single else next(lengths) for axis in range(rank)]
    updates = _batch_first(updates, ctx.eqn.invars[2].aval.ndim, dims.update_window_dims)
    x = x.copy()
    formula = partial(combine, ctx.in_dtype)
    for position, window in _windows(
        ctx, x, indices, sizes, dims.scatter_dims_to_operand_dims, paired
    ):
        update = updates[position].reshape((*sizes, *x.shape[rank:]))
        update_window = partial(lambda new, old: ctx.map(formula, old, new), update)
        window.write(x, update_window, drop_out_of_bounds=ctx.params["mode"].name != "CLIP")
    return x


def _scatter_set(ctx: Context, *operands: Nodes) -> Nodes:
    if ctx.params["update_jaxpr"] is None:
        return _scatter(lambda dtype, old, new: new, ctx, *operands)

    def apply(dtype: DType, *pair: Scalar) -> Scalar:  # `x.at[i].apply(f)`
        arguments = [np.array(value.node) for value in pair]
        (result,) = ctx.lower_jaxpr(ctx.params["update_jaxpr"], arguments)
        return Scalar(ctx.graph, int(result))

    return _scatter(apply, ctx, *operands)


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter_set,
    "scatter-add": partial(_scatter, add),
    "scatter-sub": partial(_scatter, lambda dtype, old, new: old - new),
    "scatter-mul": partial(_scatter, multiply),
    "scatter-min": partial(_scatter, minimum),
    "scatter-max": partial(_scatter, maximum),
}
