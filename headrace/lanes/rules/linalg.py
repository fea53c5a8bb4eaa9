"""Small dense linear algebra, written out in full. A matrix's constant zeros cost nothing."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from headrace.lanes.rules.site import Nodes, Rule, Site, stored_shape
from headrace.lanes.scalar import Scalar

Matrix = Any  # a NumPy array of Scalar objects


def _for_each_matrix(function: Callable[..., list[Matrix]], rank: int = 2) -> Rule:
    def rule(site: Site, *operands: Nodes) -> list[Nodes]:
        wrap = np.frompyfunc(lambda node: Scalar(site.graph, node), 1, 1)
        unwrap = np.frompyfunc(lambda value: value.node, 1, 1)
        results = [np.empty(stored_shape(var.aval), np.int64) for var in site.eqn.outvars]
        for index in np.ndindex(operands[0].shape[:-rank]):
            site.graph.spend(operands[-1][index].size * len(operands[0][index]) // 2)
            values = function(site, *(wrap(x[index]) for x in operands))
            for result, value in zip(results, values, strict=True):
                result[index] = unwrap(value)
        return results

    return rule


def _less_products(start: Scalar, left: Matrix, right: Matrix) -> Scalar:
    return reduce(
        lambda total, pair: total - pair[0] * pair[1], zip(left, right, strict=True), start
    )


def _cholesky(site: Site, a: Matrix) -> list[Matrix]:
    size = len(a)
    factor: Matrix = np.full(a.shape, Scalar(site.graph, site.graph.const("f", 0)))
    failed = Scalar(site.graph, site.graph.const("b", False))
    for j in range(size):
        square = _less_products(a[j, j], factor[j, :j], factor[j, :j])
        failed = failed | ~(square > 0)
        factor[j, j] = square.op("sqrt")
        inverse = 1 / factor[j, j]
        for i in range(j + 1, size):
            factor[i, j] = _less_products(a[i, j], factor[i, :j], factor[j, :j]) * inverse
    # XLA answers a matrix that is not positive definite with NaN. Constant zeros stay, for speed.
    for place in np.ndindex(a.shape):
        if factor[place].known != 0:
            factor[place] = failed.pick(math.nan, factor[place])
    return [factor]


def _triangular_solve(site: Site, a: Matrix, b: Matrix) -> list[Matrix]:
    lower, on_left = site["lower"], site["left_side"]
    if site["transpose_a"] == on_left:  # x a = b is a' x' = b'
        a, lower = a.T, not lower
    way = 1 if lower else -1  # an upper system is a lower one read backwards
    a, x = a[::way, ::way], (b if on_left else b.T)[::way].copy()
    for i, column in np.ndindex(x.shape):
        rest = _less_products(x[i, column], a[i, :i], x[:i, column])
        x[i, column] = rest if site["unit_diagonal"] else rest * (1 / a[i, i])
    return [x[::way] if on_left else x[::way].T]


def _swap(rows: Matrix, row: int, other: Scalar) -> None:
    """Exchange `row` with the row, at or below it, whose number is computed."""
    for i in range(row + 1, len(rows)):
        here = other.equals(i)
        for j in range(rows.shape[1]):
            upper, under = rows[row, j], rows[i, j]
            rows[row, j], rows[i, j] = here.pick(under, upper), here.pick(upper, under)


def _permutation(site: Site, pivots: Matrix, size: int) -> Matrix:
    order = np.empty((size, 1), object)
    order[:, 0] = [Scalar(site.graph, site.graph.const("i", n)) for n in range(size)]
    for row, pivot in enumerate(pivots):
        _swap(order, row, pivot)
    return order[:, 0]


def _lu(site: Site, a: Matrix) -> list[Matrix]:
    """With partial pivoting, as LAPACK does it."""
    pivots = np.empty(min(a.shape), object)
    for k in range(len(pivots)):
        largest, pivots[k] = abs(a[k, k]), a[k, k].like(k, "i")
        for i in range(k + 1, len(a)):
            wins = abs(a[i, k]) > largest
            largest, pivots[k] = wins.pick(abs(a[i, k]), largest), wins.pick(i, pivots[k])
        _swap(a, k, pivots[k])
        inverse = a[k, k].equals(0).pick(1, 1 / a[k, k])
        for i in range(k + 1, len(a)):
            a[i, k] = a[i, k] * inverse
            for j in range(k + 1, a.shape[1]):
                a[i, j] = a[i, j] - a[i, k] * a[k, j]
    return [a, pivots, _permutation(site, pivots, len(a))]


def _custom_linear_solve(site: Site, *operands: Nodes) -> list[Nodes]:
    lengths = site["const_lengths"]
    start = lengths.matvec + lengths.vecmat
    consts, right_side = operands[start : start + lengths.solve], operands[sum(lengths) :]
    return site.call(site["jaxprs"].solve, [*consts, *right_side])


RULES: dict[str, Rule] = {
    "cholesky": _for_each_matrix(_cholesky),
    "triangular_solve": _for_each_matrix(_triangular_solve),
    "lu": _for_each_matrix(_lu),
    "lu_pivots_to_permutation": _for_each_matrix(
        lambda site, pivots: [_permutation(site, pivots, site["permutation_size"])], rank=1
    ),
    "custom_linear_solve": _custom_linear_solve,
}
