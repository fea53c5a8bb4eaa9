"""The lowering rule for matrix products: unrolled if small or sparse, and otherwise a loop."""

import operator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.ir.arithmetic import add, convert, multiply
from headrace.lanes.ir.matmul import Matmul
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.algebra.gram import gram, row_weights
from headrace.lanes.rules.context import Context, Nodes, Rule
from headrace.lanes.rules.reductions import grouped


def _dot_general(ctx: Context, *operands: Nodes) -> Nodes:
    dtype = ctx.out_aval.dtype
    summed, batched = ctx.params["dimension_numbers"]
    left, right = (
        grouped(ctx.map(partial(convert, var.aval.dtype, dtype), x), batch, inner).T
        for x, var, batch, inner in zip(operands, ctx.eqn.invars, batched, summed, strict=True)
    )  # both [summed, batch, free]
    if not (left.size and right.size):
        return ctx.constant(np.zeros(ctx.out_aval.shape))
    # A rolled loop repeats one slice along an axis, and that need be multiplied only once.
    batches, each_batch = _distinct(np.concatenate([left, right], axis=2), axis=1)
    left = left[:, batches]
    right = right[:, batches]
    rows, each_row = _distinct(left, axis=2)
    columns, each_column = _distinct(right, axis=2)
    result = _products(ctx, left[:, :, rows], right[:, :, columns])
    return result[np.ix_(each_batch, each_row, each_column)].reshape(ctx.out_aval.shape)


def _distinct(x: Nodes, axis: int) -> tuple[list[int], list[int]]:
    """The first index of each distinct slice along `axis`, and which of those each slice is."""
    keys = [part.tobytes() for part in np.moveaxis(x, axis, 0)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    each = [numbers[key] for key in keys]
    return np.unique(each, return_index=True)[1].tolist(), each


def _products(ctx: Context, left: Nodes, right: Nodes) -> Nodes:
    """[inner, batch, rows] and [inner, batch, columns] to [batch, rows, columns]."""
    ctx.graph.charge(left.size * right.shape[2] // 8)
    if ctx.out_aval.dtype == np.float32:
        for special in (_as_gram, _as_loops):
            if (result := special(ctx, left, right)) is not None:
                return result
    return _unrolled(ctx, left, right)


def _unrolled(ctx: Context, left: Nodes, right: Nodes) -> Nodes:
    dtype = ctx.out_aval.dtype

    def add_product(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return add(dtype, total, multiply(dtype, a, b))

    total = np.broadcast_to(ctx.constant(0), (left.shape[1], left.shape[2], right.shape[2]))
    for a, b in zip(left, right, strict=True):
        total = ctx.map(add_product, total, a[:, :, None], b[:, None, :])
    return total


def _as_gram(ctx: Context, left: Nodes, right: Nodes) -> Nodes | None:
    """The product, if in most rows one side is a multiple of the other."""
    if left.shape != right.shape or left.shape[1] > 1:
        return None
    if left.shape[2] < ctx.graph.thresholds.min_gram_size:
        return None
    for scaled, plain in ((left, right), (right, left)):
        weights = row_weights(ctx.graph, scaled[:, 0], plain[:, 0])
        others = [k for k in range(len(left)) if k not in weights]
        work = _nonzero(ctx, plain[:, 0]).sum(1) ** 2
        if work[others].sum() < work.sum() / 4:
            symmetric = gram(ctx.graph, list(weights.values()), plain[list(weights), 0])
            return ctx.map(operator.add, symmetric, _unrolled(ctx, left[others], right[others]))
    return None


def _nonzero(ctx: Context, x: Nodes) -> NDArray[np.float64]:
    return np.vectorize(lambda node: ctx.graph.constants.get(node) != 0, otypes=[float])(x)


def _as_loops(ctx: Context, left: Nodes, right: Nodes) -> Nodes | None:
    """The products as "matmul" nodes; or None where nodes of their own would do less work."""
    graph = ctx.graph
    thresholds = graph.thresholds
    inner, batch, rows = left.shape
    columns = right.shape[2]
    dense_terms = rows * inner * columns
    is_short = inner < thresholds.min_matmul_inner and dense_terms < thresholds.max_unrolled_terms
    if min(rows, columns) < 6 or is_short:
        return None
    terms = np.einsum("kbi,kbj->bij", _nonzero(ctx, left), _nonzero(ctx, right))
    is_constant = all(node in graph.constants for x in (left, right) for node in x.ravel().tolist())
    if is_constant or terms.sum() < batch * max(thresholds.min_matmul_terms, dense_terms / 3):
        return None
    product = Matmul(rows, inner, columns)
    offsets = [product.result_offset(*at) for at in np.ndindex(rows, columns)]
    entries = []
    for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True):
        block = graph.matmul(product, [*a.T.ravel().tolist(), *b.ravel().tolist()])
        entries.append([graph.entry(block, offset, "f") for offset in offsets])
    return np.where(terms > 0, np.reshape(entries, terms.shape), ctx.constant(0))


RULES: dict[str, Rule] = {"dot_general": _dot_general}
