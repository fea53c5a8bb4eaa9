"""Reading and writing windows of an array.

A read at a computed index is a load. A write at one is a select for each place it could reach.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from headrace.lanes.ir import memory
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Rule, Site, Table, constants, is_key, stored_shape
from headrace.lanes.rules.elementwise import add, maximum, minimum, multiply

Combine = Callable[[Any, Scalar, Scalar], Scalar]


class _Window:
    """A window of `sizes` whose corner, clamped into the array, may differ from lane to lane."""

    def __init__(
        self, site: Site, shape: Sequence[int], sizes: Sequence[int], corner: Sequence[Scalar]
    ) -> None:
        self._site, self._sizes = site, sizes
        self._true = Scalar(site.graph, site.graph.const("b", True))
        self.inside = self._true
        self._corner: list[Scalar] = []
        self._starts: list[Sequence[int]] = []  # those that each axis could have
        for length, size, start in zip(shape, sizes, corner, strict=False):
            clamped = start.like(0) if length == size else start.clip(0, length - size)
            self.inside = self.inside & clamped.equals(start)
            self._corner.append(clamped)
            self._starts.append(
                range(length - size + 1) if clamped.known is None else [clamped.known]
            )

    def _places(self) -> Iterator[tuple[tuple[Any, ...], Scalar]]:
        for starts in product(*self._starts):
            here, slices = self._true, []
            for corner, start, size in zip(self._corner, starts, self._sizes, strict=True):
                here = here & corner.equals(start)
                slices.append(slice(start, start + size))
            yield (*slices, ...), here

    def read(self, x: Nodes | Table) -> Nodes:
        if isinstance(x, Table):
            index = _flat_index(self._corner, x.shape)
            offsets = _offsets(self._sizes, x.shape)
            nodes = [x.load(index, offset) for offset in offsets]
            return np.array(nodes, np.int64).reshape(self._sizes)
        moving = [axis for axis, start in enumerate(self._corner) if start.known is None]
        cut: list[Any] = [
            slice(None) if start.known is None else slice(start.known, start.known + size)
            for start, size in zip(self._corner, self._sizes, strict=True)
        ]
        reach = x[(*cut, ...)]
        if not moving:
            return reach
        last = range(-len(moving), 0)
        return np.moveaxis(self._read_along(np.moveaxis(reach, moving, last), moving), last, moving)

    def _read_along(self, reach: Nodes, moving: list[int]) -> Nodes:
        """The window of `reach`, whose last axes are the `moving` ones."""
        graph = self._site.graph
        lengths, sizes = reach.shape[-len(moving) :], [self._sizes[axis] for axis in moving]
        index = _flat_index([self._corner[axis] for axis in moving], lengths)
        places = _offsets([len(self._starts[axis]) for axis in moving], lengths)
        offsets = _offsets(sizes, lengths)

        def window(fibre: tuple[int, ...]) -> list[int]:
            if memory.needs_memory(index, fibre):
                span = memory.locate(graph, fibre)
                return [span.load(index, offset, graph.kinds[fibre[0]]) for offset in offsets]
            candidates = ([fibre[place + offset] for place in places] for offset in offsets)
            return [memory.select_among(index, places, column) for column in candidates]

        graph.spend(1 + reach.size // 16)
        fibres = list(map(tuple, reach.reshape(-1, math.prod(lengths)).tolist()))
        windows = {fibre: window(fibre) for fibre in dict.fromkeys(fibres)}
        nodes = np.array([windows[fibre] for fibre in fibres], np.int64)
        return nodes.reshape(*reach.shape[: -len(moving)], *sizes)

    def write(self, x: Nodes, change: Callable[[Nodes], Nodes], only_inside: bool) -> None:
        for place, here in self._places():
            wanted = here & self.inside if only_inside else here
            x[place] = self._site.select(wanted, change(x[place]), x[place])


def _flat_index(corner: Sequence[Scalar], shape: Sequence[int]) -> Scalar:
    index = corner[0]
    for start, length in zip(corner[1:], shape[1:], strict=True):
        index = index * length + start
    return index


def _offsets(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The flat places of a window of `sizes` at the start of an array of `shape`."""
    return np.ravel_multi_index(tuple(np.indices(sizes)), shape).ravel().tolist()


def _start(site: Site, operand: int, node: Any) -> Scalar:
    start = Scalar(site.graph, int(node))
    if site.eqn.invars[operand].aval.dtype == np.uint32:
        return (start < 0).pick(2**31 - 1, start)
    return start


def _dynamic_slice(site: Site, x: Nodes | Table, *starts: Nodes) -> Nodes:
    if not site.out.size:
        return np.empty(stored_shape(site.out), np.int64)
    corner = [_start(site, -1, start) for start in starts]
    return _Window(site, x.shape, site["slice_sizes"], corner).read(x)


def _dynamic_update_slice(site: Site, x: Nodes, update: Nodes, *starts: Nodes) -> Nodes:
    x, corner = x.copy(), [_start(site, -1, start) for start in starts]
    window = _Window(site, x.shape, update.shape[: len(starts)], corner)
    window.write(x, lambda old: update, only_inside=False)
    return x


def _windows(
    site: Site,
    x: Nodes | Table,
    indices: Nodes,
    sizes: Sequence[int],
    axes: Sequence[int],
    paired: Any,
) -> Iterator[tuple[tuple[int, ...], _Window]]:
    """Each index vector's position and window. `paired` joins batch axes of `x` and `indices`."""
    zero = Scalar(site.graph, site.graph.const("i", 0))
    site.graph.spend(indices.size)
    for position in np.ndindex(indices.shape[:-1]):
        corner = [zero] * len(sizes)
        for axis, node in zip(axes, indices[position], strict=True):
            corner[axis] = _start(site, 1, node)
        for axis, index_axis in paired:
            corner[axis] = zero.like(position[index_axis])
        yield position, _Window(site, x.shape, sizes, corner)


def _batch_first(x: Nodes, rank: int, window_axes: Sequence[int]) -> Nodes:
    """A view of `x` with the axes that go with index vectors in front."""
    batch_axes = [axis for axis in range(rank) if axis not in window_axes]
    return np.moveaxis(x, batch_axes, range(len(batch_axes)))


def _repeated_axes(x: Nodes | Table, indices: Nodes, paired: Any) -> list[int]:
    """The batch axes of `indices` along which every read is the same, as in a rolled loop."""

    def repeats(array: Nodes | Table, axis: int) -> bool:
        return not isinstance(array, Table) and bool((array == array.take([0], axis)).all())

    partners = {index_axis: axis for axis, index_axis in paired}
    return [
        axis
        for axis in range(indices.ndim - 1)
        if repeats(indices, axis) and (axis not in partners or repeats(x, partners[axis]))
    ]


def _gather(site: Site, x: Nodes | Table, indices: Nodes) -> Nodes:
    dims = site["dimension_numbers"]
    paired = list(zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True))
    result = np.empty(stored_shape(site.out), np.int64)
    if not result.size:
        return result
    view = _batch_first(result, len(site.out.shape), dims.offset_dims)
    repeated = _repeated_axes(x, indices, paired)
    distinct = tuple(slice(1 if axis in repeated else None) for axis in range(indices.ndim - 1))
    for position, window in _windows(
        site, x, indices[distinct], site["slice_sizes"], dims.start_index_map, paired
    ):
        value = window.read(x)
        if site["mode"].name == "FILL_OR_DROP" and window.inside.known is not True:
            dtype = np.dtype(np.uint32) if is_key(site.out.dtype) else site.out.dtype
            filler = 2**32 - 1 if is_key(site.out.dtype) else site["fill_value"]
            value = site.select(window.inside, value, constants(site.graph, filler, dtype))
        view[position] = (
            value.reshape(view.shape[len(position) :]) if value.size > 1 else value.flat[0]
        )
    view[...] = view[(*distinct, ...)].copy()
    return result


def _scatter(combine: Combine, site: Site, x: Nodes, indices: Nodes, updates: Nodes) -> Nodes:
    dims, rank = site["dimension_numbers"], len(site.out.shape)
    if not updates.size:
        return x
    paired = list(zip(dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True))
    lengths = (updates.shape[axis] for axis in dims.update_window_dims)
    single = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    sizes = [1 if axis in single else next(lengths) for axis in range(rank)]
    updates = _batch_first(updates, site.eqn.invars[2].aval.ndim, dims.update_window_dims)
    x, formula = x.copy(), partial(combine, site.in_dtype)
    for position, window in _windows(
        site, x, indices, sizes, dims.scatter_dims_to_operand_dims, paired
    ):
        update = updates[position].reshape((*sizes, *x.shape[rank:]))
        change = partial(lambda new, old: site.each(formula, old, new), update)
        window.write(x, change, only_inside=site["mode"].name != "CLIP")
    return x


def _replace(site: Site, *operands: Nodes) -> Nodes:
    if site["update_jaxpr"] is None:
        return _scatter(lambda dtype, old, new: new, site, *operands)

    def apply(dtype: Any, *pair: Scalar) -> Scalar:  # `x.at[i].apply(f)`
        (result,) = site.call(site["update_jaxpr"], [np.array(value.node) for value in pair])
        return Scalar(site.graph, int(result))

    return _scatter(apply, site, *operands)


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _replace,
    "scatter-add": partial(_scatter, add),
    "scatter-sub": partial(_scatter, lambda dtype, old, new: old - new),
    "scatter-mul": partial(_scatter, multiply),
    "scatter-min": partial(_scatter, minimum),
    "scatter-max": partial(_scatter, maximum),
}
