"""Reading and writing windows of an array. A computed index becomes a chain of selects."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from headrace.lanes.rules.elementwise import add, maximum, minimum, multiply
from headrace.lanes.rules.site import Nodes, Rule, Site, constants, is_key, stored_shape
from headrace.lanes.scalar import Scalar

Combine = Callable[[Any, Scalar, Scalar], Scalar]


class _Window:
    """A window of `sizes` whose corner, clamped into the array, may differ from lane to lane."""

    def __init__(
        self, site: Site, shape: Sequence[int], sizes: Sequence[int], corner: Sequence[Scalar]
    ) -> None:
        self._site, self._sizes = site, sizes
        self._true = Scalar(site.graph, site.graph.const("b", True))
        self.inside = self._true
        self._choices: list[list[tuple[int, Scalar]]] = []
        for length, size, start in zip(shape, sizes, corner, strict=False):
            clamped = start.clip(0, length - size)
            self.inside = self.inside & clamped.equals(start)
            places = range(length - size + 1) if clamped.known is None else [clamped.known]
            self._choices.append([(place, clamped.equals(place)) for place in places])

    def _places(self) -> Iterator[tuple[tuple[Any, ...], Scalar]]:
        for choice in product(*self._choices):
            here, slices = self._true, []
            for (place, test), size in zip(choice, self._sizes, strict=True):
                here = here & test
                slices.append(slice(place, place + size))
            yield (*slices, ...), here

    def read(self, x: Nodes) -> Nodes:
        places = self._places()
        window = x[next(places)[0]]
        for place, here in places:
            window = self._site.select(here, x[place], window)
        return window

    def write(self, x: Nodes, change: Callable[[Nodes], Nodes], only_inside: bool) -> None:
        for place, here in self._places():
            wanted = here & self.inside if only_inside else here
            x[place] = self._site.select(wanted, change(x[place]), x[place])


def _start(site: Site, operand: int, node: Any) -> Scalar:
    start = Scalar(site.graph, int(node))
    if site.eqn.invars[operand].aval.dtype == np.uint32:
        return (start < 0).pick(2**31 - 1, start)
    return start


def _dynamic_slice(site: Site, x: Nodes, *starts: Nodes) -> Nodes:
    corner = [_start(site, -1, start) for start in starts]
    return _Window(site, x.shape, site["slice_sizes"], corner).read(x)


def _dynamic_update_slice(site: Site, x: Nodes, update: Nodes, *starts: Nodes) -> Nodes:
    x, corner = x.copy(), [_start(site, -1, start) for start in starts]
    window = _Window(site, x.shape, update.shape[: len(starts)], corner)
    window.write(x, lambda old: update, only_inside=False)
    return x


def _windows(
    site: Site, x: Nodes, indices: Nodes, sizes: Sequence[int], axes: Sequence[int], paired: Any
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


def _gather(site: Site, x: Nodes, indices: Nodes) -> Nodes:
    dims = site["dimension_numbers"]
    paired = list(zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True))
    result = np.empty(stored_shape(site.out), np.int64)
    if not result.size:
        return result
    view = _batch_first(result, len(site.out.shape), dims.offset_dims)
    for position, window in _windows(
        site, x, indices, site["slice_sizes"], dims.start_index_map, paired
    ):
        value = window.read(x)
        if site["mode"].name == "FILL_OR_DROP" and window.inside.known is not True:
            dtype = np.dtype(np.uint32) if is_key(site.out.dtype) else site.out.dtype
            filler = 2**32 - 1 if is_key(site.out.dtype) else site["fill_value"]
            value = site.select(window.inside, value, constants(site.graph, filler, dtype))
        view[position] = (
            value.reshape(view.shape[len(position) :]) if value.size > 1 else value.flat[0]
        )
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
