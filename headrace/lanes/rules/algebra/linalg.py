"""Small dense linear algebra, written out in full. A matrix's constant zeros cost nothing."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.algebra.elimination import minimum_degree
from headrace.lanes.rules.context import Nodes, Rule, Site, stored_shape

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


def _factor(a: Matrix) -> tuple[Matrix, Scalar]:
    """The Cholesky factor of a lower triangle, and whether it is not positive definite."""
    factor: Matrix = np.full(a.shape, a[0, 0].like(0))
    failed = a[0, 0].like(False, "b")
    for j in range(len(a)):
        used = [k for k in range(j) if factor[j, k].known != 0]
        row = factor[j, used]
        square = _less_products(a[j, j], row, row)
        failed = failed | ~(square > 0)
        factor[j, j] = square.op("sqrt")
        inverse = 1 / factor[j, j]
        for i in range(j + 1, len(a)):
            factor[i, j] = _less_products(a[i, j], factor[i, used], row) * inverse
    return factor, failed


def _identity(matrix: Matrix) -> tuple[int, ...]:
    return tuple(x.node for x in matrix.flat)


def _triangle(a: Matrix) -> tuple[int, ...]:
    return _identity(a[np.tril_indices(len(a))])


def _cholesky(site: Site, a: Matrix) -> list[Matrix]:
    if not a.size:
        return [a]
    factor, failed = _factor(a)
    # XLA answers a matrix that is not positive definite with NaN. Constant zeros stay, for speed.
    for place in np.ndindex(a.shape):
        if factor[place].known != 0:
            factor[place] = failed.pick(math.nan, factor[place])
    site.graph.notes["factored", _triangle(factor)] = a
    return [factor]


def _substitute(a: Matrix, b: Matrix, lower: bool, unit_diagonal: bool = False) -> Matrix:
    way = 1 if lower else -1  # an upper system is a lower one read backwards
    a, x = a[::way, ::way], b[::way].copy()
    for i, column in np.ndindex(x.shape):
        rest = _less_products(x[i, column], a[i, :i], x[:i, column])
        x[i, column] = rest if unit_diagonal else rest * (1 / a[i, i])
    return x[::way]


def _solve_reordered(a: Matrix, b: Matrix) -> Matrix:
    """`a x = b` for the lower triangle of a positive definite `a`, factored in a sparse order."""
    symmetric = np.where(np.tri(len(a), dtype=bool), a, a.T)
    order = minimum_degree(np.vectorize(lambda x: x.known != 0, otypes=[bool])(symmetric))
    factor, failed = _factor(symmetric[np.ix_(order, order)])
    solved = _substitute(factor.T, _substitute(factor, b[order], lower=True), lower=False)
    x = np.empty_like(b)
    x[order] = np.frompyfunc(lambda value: failed.pick(math.nan, value), 1, 1)(solved)
    return x


def _triangular_solve(site: Site, a: Matrix, b: Matrix) -> list[Matrix]:
    """A solve with a Cholesky factor and then with its transpose is a solve with the matrix.

    That leaves the order of elimination free. The factor and first solve are then dead code.
    """
    lower, on_left, notes = site["lower"], site["left_side"], site.graph.notes
    if site["transpose_a"] == on_left:  # x a = b is a' x' = b'
        a, lower = a.T, not lower
    b = b if on_left else b.T
    factor = None if site["unit_diagonal"] else _triangle(a if lower else a.T)
    if not lower and ("half solved", factor, _identity(b)) in notes:
        x = _solve_reordered(notes["factored", factor], notes["half solved", factor, _identity(b)])
    else:
        x = _substitute(a, b, lower, site["unit_diagonal"])
        if lower and ("factored", factor) in notes:
            notes["half solved", factor, _identity(x)] = b
    return [x if on_left else x.T]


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
