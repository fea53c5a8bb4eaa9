"""Matrix products: written out where they are small or sparse, and otherwise loops."""

import operator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.codegen.matmul import Product
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.algebra.gram import gram, row_weights
from headrace.lanes.rules.context import Nodes, Rule, Site
from headrace.lanes.rules.elementwise import add, convert, multiply
from headrace.lanes.rules.reductions import grouped

_DENSE_TERMS = 1500
_LEAST_GRAM_SIZE = 4
LEAST_INNER = 8  # a shorter sum costs a loop more than it saves, and unused entries are dropped
_MOST_IN_FULL = 20_000


def _dot_general(site: Site, *operands: Nodes) -> Nodes:
    dtype = site.out.dtype
    summed, batched = site["dimension_numbers"]
    left, right = (
        grouped(site.each(partial(convert, var.aval.dtype, dtype), x), batch, inner).T
        for x, var, batch, inner in zip(operands, site.eqn.invars, batched, summed, strict=True)
    )  # both [summed, batch, free]
    if not (left.size and right.size):
        return site.constant(np.zeros(site.out.shape))
    # A rolled loop repeats one slice along an axis, and that need be multiplied only once.
    batches, each_batch = _distinct(np.concatenate([left, right], axis=2), axis=1)
    left, right = left[:, batches], right[:, batches]
    (rows, each_row), (columns, each_column) = _distinct(left, axis=2), _distinct(right, axis=2)
    result = _products(site, left[:, :, rows], right[:, :, columns])
    return result[np.ix_(each_batch, each_row, each_column)].reshape(site.out.shape)


def _distinct(x: Nodes, axis: int) -> tuple[list[int], list[int]]:
    """The first place of each different slice along `axis`, and which of those each slice is."""
    keys = [part.tobytes() for part in np.moveaxis(x, axis, 0)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    each = [numbers[key] for key in keys]
    return np.unique(each, return_index=True)[1].tolist(), each


def _products(site: Site, left: Nodes, right: Nodes) -> Nodes:
    """[inner, batch, rows] and [inner, batch, columns] to [batch, rows, columns]."""
    site.graph.spend(left.size * right.shape[2] // 8)
    if site.out.dtype == np.float32:
        for special in (_as_gram, _as_loops):
            if (result := special(site, left, right)) is not None:
                return result
    return _in_full(site, left, right)


def _in_full(site: Site, left: Nodes, right: Nodes) -> Nodes:
    dtype = site.out.dtype

    def add_product(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return add(dtype, total, multiply(dtype, a, b))

    total = np.broadcast_to(site.constant(0), (left.shape[1], left.shape[2], right.shape[2]))
    for a, b in zip(left, right, strict=True):
        total = site.each(add_product, total, a[:, :, None], b[:, None, :])
    return total


def _as_gram(site: Site, left: Nodes, right: Nodes) -> Nodes | None:
    """The product, if in most rows one side is a multiple of the other."""
    if left.shape != right.shape or left.shape[1] > 1 or left.shape[2] < _LEAST_GRAM_SIZE:
        return None
    for scaled, plain in ((left, right), (right, left)):
        weights = row_weights(site.graph, scaled[:, 0], plain[:, 0])
        others = [k for k in range(len(left)) if k not in weights]
        work = _nonzero(site, plain[:, 0]).sum(1) ** 2
        if work[others].sum() < work.sum() / 4:
            symmetric = gram(site.graph, list(weights.values()), plain[list(weights), 0])
            return site.each(operator.add, symmetric, _in_full(site, left[others], right[others]))
    return None


def _nonzero(site: Site, x: Nodes) -> NDArray[np.float64]:
    return np.vectorize(lambda node: site.graph.values.get(node) != 0, otypes=[float])(x)


def _as_loops(site: Site, left: Nodes, right: Nodes) -> Nodes | None:
    """The products as "matmul" nodes; or None where nodes of their own would do less work."""
    (inner, batch, rows), columns, values = left.shape, right.shape[2], site.graph.values
    is_short = inner < LEAST_INNER and rows * inner * columns < _MOST_IN_FULL
    if min(rows, columns) < 6 or is_short:
        return None
    terms = np.einsum("kbi,kbj->bij", _nonzero(site, left), _nonzero(site, right))
    is_constant = all(node in values for x in (left, right) for node in x.ravel().tolist())
    if is_constant or terms.sum() < batch * max(_DENSE_TERMS, rows * inner * columns / 3):
        return None
    graph, product = site.graph, Product(rows, inner, columns)
    places = [product.result_place(*at) for at in np.ndindex(rows, columns)]
    entries = []
    for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True):
        block = graph.matmul(product, [*a.T.ravel().tolist(), *b.ravel().tolist()])
        entries.append([graph.entry(block, place, "f") for place in places])
    return np.where(terms > 0, np.reshape(entries, terms.shape), site.constant(0))


RULES: dict[str, Rule] = {"dot_general": _dot_general}
