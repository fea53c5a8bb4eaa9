"""Matrix products: written out where they are small or sparse, and otherwise loops."""

from functools import partial

import numpy as np

from headrace.lanes.gram import gram, weights_between
from headrace.lanes.matmul import Product
from headrace.lanes.rules.elementwise import add, convert, multiply
from headrace.lanes.rules.reductions import grouped
from headrace.lanes.rules.site import Nodes, Rule, Site
from headrace.lanes.scalar import Scalar

_DENSE_TERMS = 1500
_LEAST_GRAM_SIZE = 4


def _dot_general(site: Site, *operands: Nodes) -> Nodes:
    dtype = site.out.dtype
    summed, batched = site["dimension_numbers"]
    left, right = (
        grouped(site.each(partial(convert, var.aval.dtype, dtype), x), batch, inner).T
        for x, var, batch, inner in zip(operands, site.eqn.invars, batched, summed, strict=True)
    )  # both [summed, batch, free]
    site.graph.spend(left.size * right.shape[2] // 8)
    if dtype == np.float32:
        for special in (_as_gram, _as_loops):
            if (result := special(site, left, right)) is not None:
                return result.reshape(site.out.shape)

    def add_product(total: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return add(dtype, total, multiply(dtype, a, b))

    total = np.broadcast_to(site.constant(0), (left.shape[1], left.shape[2], right.shape[2]))
    for a, b in zip(left, right, strict=True):
        total = site.each(add_product, total, a[:, :, None], b[:, None, :])
    return total.reshape(site.out.shape)


def _as_gram(site: Site, left: Nodes, right: Nodes) -> Nodes | None:
    """The products, if one side of each is the other with its rows scaled."""
    if left.shape != right.shape or left.shape[2] < _LEAST_GRAM_SIZE:
        return None
    results = []
    for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True):
        if (weights := weights_between(site.graph, a, b)) is not None:
            results.append(gram(site.graph, weights, b))
        elif (weights := weights_between(site.graph, b, a)) is not None:
            results.append(gram(site.graph, weights, a))
        else:
            return None
    return np.array(results, np.int64)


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
    graph, product = site.graph, Product(rows, inner, columns)
    places = [product.result_place(*at) for at in np.ndindex(rows, columns)]
    entries = []
    for a, b in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True):
        block = graph.matmul(product, [*a.T.ravel().tolist(), *b.ravel().tolist()])
        entries.append([graph.entry(block, place, "f") for place in places])
    return np.where(terms > 0, np.reshape(entries, terms.shape), site.constant(0))


RULES: dict[str, Rule] = {"dot_general": _dot_general}
