"""Finds the axes along which an equation treats each slice independently, as `vmap`'s are."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from headrace.lanes.jaxprs import Eqn
from headrace.lanes.rules import elementwise


class ParallelAxis(NamedTuple):
    """Slice `n` of the results, along `output`, needs only slice `n` of the operands."""

    inputs: Sequence[int | None]  # each operand's axis; None where all slices need all of it
    output: int


Finder = Callable[[Eqn], Iterator[ParallelAxis]]


def parallel_axes(eqn: Eqn) -> list[ParallelAxis]:
    """The parallel axes longer than 1. An unknown primitive has none, which is always safe."""
    finder = _FINDERS.get(eqn.primitive.name)
    if finder is None or not eqn.invars or not eqn.outvars:
        return []
    shape = eqn.outvars[0].aval.shape
    return [found for found in finder(eqn) if shape[found.output] > 1]


def _shapes(eqn: Eqn) -> tuple[list[tuple[int, ...]], tuple[int, ...]]:
    return [var.aval.shape for var in eqn.invars], eqn.outvars[0].aval.shape


def _aligned(eqn: Eqn, mixed: Sequence[int] = ()) -> Iterator[ParallelAxis]:
    """For operands and results with the same axes, of which all but the `mixed` are parallel."""
    operands, result = _shapes(eqn)
    for axis, length in enumerate(result):
        if axis not in mixed:
            inputs = [axis if shape and shape[axis] == length else None for shape in operands]
            yield ParallelAxis(inputs, axis)


def _aligned_except(parameter: str) -> Finder:
    def finder(eqn: Eqn) -> Iterator[ParallelAxis]:
        mixed = eqn.params.get(parameter, -1)
        axes = mixed if isinstance(mixed, tuple) else (mixed,)
        return _aligned(eqn, [axis % len(eqn.outvars[0].aval.shape) for axis in axes])

    return finder


def _window(eqn: Eqn) -> Iterator[ParallelAxis]:
    """For slices and updates, which are parallel along the axes that their window spans."""
    operands, result = _shapes(eqn)
    arrays = [shape for shape in operands if shape]
    cut = [n for n, length in enumerate(result) if any(shape[n] != length for shape in arrays)]
    return _aligned(eqn, cut)


def _pad(eqn: Eqn) -> Iterator[ParallelAxis]:
    return _aligned(eqn, [n for n, edges in enumerate(eqn.params["padding_config"]) if any(edges)])


def _broadcast(eqn: Eqn) -> Iterator[ParallelAxis]:
    (operand,), result = _shapes(eqn)
    for axis, output in enumerate(eqn.params["broadcast_dimensions"]):
        if operand[axis] == result[output]:
            yield ParallelAxis([axis], output)


def _reshape(eqn: Eqn) -> Iterator[ParallelAxis]:
    (operand,), result = _shapes(eqn)
    if eqn.params.get("dimensions"):
        return
    places = {(math.prod(operand[:axis]), length): axis for axis, length in enumerate(operand)}
    for output, length in enumerate(result):
        if (axis := places.get((math.prod(result[:output]), length))) is not None:
            yield ParallelAxis([axis], output)


def _transpose(eqn: Eqn) -> Iterator[ParallelAxis]:
    return (ParallelAxis([axis], output) for output, axis in enumerate(eqn.params["permutation"]))


def _other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if all(axis not in axes for axes in taken)]


def _removing(eqn: Eqn, removed: Sequence[int]) -> Iterator[ParallelAxis]:
    kept = _other_axes(eqn.invars[0].aval.ndim, removed)
    return (ParallelAxis([axis], output) for output, axis in enumerate(kept))


def _stack(eqn: Eqn) -> Iterator[ParallelAxis]:
    kept = _other_axes(eqn.outvars[0].aval.ndim, [eqn.params["axis"]])
    return (ParallelAxis([axis] * len(eqn.invars), output) for axis, output in enumerate(kept))


def _dot_general(eqn: Eqn) -> Iterator[ParallelAxis]:
    summed, batched = eqn.params["dimension_numbers"]
    left, right = (_other_axes(eqn.invars[n].aval.ndim, summed[n], batched[n]) for n in (0, 1))
    inputs: list[Sequence[int | None]] = list(zip(*batched, strict=True))
    inputs += [(axis, None) for axis in left]
    inputs += [(None, axis) for axis in right]
    return (ParallelAxis(axes, output) for output, axes in enumerate(inputs))


def _gather(eqn: Eqn) -> Iterator[ParallelAxis]:
    (operand, _), result = _shapes(eqn)
    dims = eqn.params["dimension_numbers"]
    partners = dict(zip(dims.start_indices_batching_dims, dims.operand_batching_dims, strict=True))
    for index_axis, output in enumerate(_other_axes(len(result), dims.offset_dims)):
        yield ParallelAxis([partners.get(index_axis), index_axis], output)
    windowed = _other_axes(len(operand), dims.collapsed_slice_dims, dims.operand_batching_dims)
    for axis, output in zip(windowed, dims.offset_dims, strict=True):
        if operand[axis] == result[output]:
            yield ParallelAxis([axis, None], output)


def _scatter(eqn: Eqn) -> Iterator[ParallelAxis]:
    (operand, _, updates), _ = _shapes(eqn)
    dims = eqn.params["dimension_numbers"]
    scattered = _other_axes(len(updates), dims.update_window_dims)
    pairs = zip(dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True)
    for axis, index_axis in pairs:
        yield ParallelAxis([axis, index_axis, scattered[index_axis]], axis)
    windowed = _other_axes(len(operand), dims.inserted_window_dims, dims.operand_batching_dims)
    for axis, update_axis in zip(windowed, dims.update_window_dims, strict=True):
        if operand[axis] == updates[update_axis]:
            yield ParallelAxis([axis, None, update_axis], axis)


_REDUCTIONS = ("sum", "prod", "max", "min", "and", "or", "xor")

_FINDERS: dict[str, Finder] = {
    **dict.fromkeys((*elementwise.RULES, "threefry2x32", "copy", "stop_gradient"), _aligned),
    **dict.fromkeys(("concatenate", "sort"), _aligned_except("dimension")),
    **dict.fromkeys(
        ("split", "top_k", "cumsum", "cumprod", "cummax", "cummin"), _aligned_except("axis")
    ),
    "rev": _aligned_except("dimensions"),
    **dict.fromkeys(("slice", "tile", "dynamic_slice", "dynamic_update_slice"), _window),
    "pad": _pad,
    "broadcast_in_dim": _broadcast,
    **dict.fromkeys(
        ("reshape", "random_wrap", "random_unwrap", "random_split", "random_bits"), _reshape
    ),
    "transpose": _transpose,
    "squeeze": lambda eqn: _removing(eqn, eqn.params["dimensions"]),
    "unstack": lambda eqn: _removing(eqn, [eqn.params["axis"]]),
    **dict.fromkeys(
        (*(f"reduce_{name}" for name in _REDUCTIONS), "argmax", "argmin"),
        lambda eqn: _removing(eqn, eqn.params["axes"]),
    ),
    "stack": _stack,
    "dot_general": _dot_general,
    "gather": _gather,
    **dict.fromkeys(("scatter", "scatter-add", "scatter-mul"), _scatter),
}
