"""Lowering rules for small factorisations and solves. They are unrolled, so zeros fold away."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import stored_shape
from headrace.lanes.rules.algebra.elimination import minimum_degree
from headrace.lanes.rules.context import Context, MatrixKey, Nodes, Rule

Matrix = Any  # a NumPy array of Scalar objects


def _for_each_matrix(function: Callable[..., list[Matrix]], rank: int = 2) -> Rule:
    """A rule from `function(ctx, *matrices)`, which is applied along the batch axes."""

    def rule(ctx: Context, *operands: Nodes) -> list[Nodes]:
        wrap = np.frompyfunc(lambda node: Scalar(ctx.graph, node), 1, 1)
        unwrap = np.frompyfunc(lambda value: value.node, 1, 1)
        results = [np.empty(stored_shape(var.aval), np.int64) for var in ctx.eqn.outvars]
        for index in np.ndindex(operands[0].shape[:-rank]):
            ctx.graph.charge(operands[-1][index].size * len(operands[0][index]) // 2)
            values = function(ctx, *(wrap(x[index]) for x in operands))
            for result, value in zip(results, values, strict=True):
                result[index] = unwrap(value)
        return results

    return rule


def _minus_dot(start: Scalar, left: Matrix, right: Matrix) -> Scalar:
    total = start
    for a, b in zip(left, right, strict=True):
        total = total - a * b
    return total


def _factor(a: Matrix) -> tuple[Matrix, Scalar]:
    """The Cholesky factor of a lower triangle, and whether it is not positive definite."""
    factor: Matrix = np.full(a.shape, a[0, 0].lift(0))
    failed = a[0, 0].lift(False, "b")
    for j in range(len(a)):
        used = [k for k in range(j) if factor[j, k].constant != 0]
        row = factor[j, used]
        square = _minus_dot(a[j, j], row, row)
        failed = failed | ~(square > 0)
        factor[j, j] = square.op("sqrt")
        inverse = 1 / factor[j, j]
        for i in range(j + 1, len(a)):
            factor[i, j] = _minus_dot(a[i, j], factor[i, used], row) * inverse
    return factor, failed


def _key(matrix: Matrix) -> MatrixKey:
    return tuple(x.node for x in matrix.flat)


def _triangle_key(a: Matrix) -> MatrixKey:
    return _key(a[np.tril_indices(len(a))])


def _cholesky(ctx: Context, a: Matrix) -> list[Matrix]:
    if not a.size:
        return [a]
    factor, failed = _factor(a)
    # XLA answers a matrix that is not positive definite with NaN. Constant zeros stay, for speed.
    for index in np.ndindex(a.shape):
        if factor[index].constant != 0:
            factor[index] = failed.select(math.nan, factor[index])
    ctx.cholesky.matrices[_triangle_key(factor)] = a
    return [factor]


def _substitute(a: Matrix, b: Matrix, lower: bool, unit_diagonal: bool = False) -> Matrix:
    direction = 1 if lower else -1  # an upper system is a lower one read backwards
    a = a[::direction, ::direction]
    x = b[::direction].copy()
    for i, column in np.ndindex(x.shape):
        rest = _minus_dot(x[i, column], a[i, :i], x[:i, column])
        x[i, column] = rest if unit_diagonal else rest * (1 / a[i, i])
    return x[::direction]


def _solve_reordered(a: Matrix, b: Matrix) -> Matrix:
    """`a x = b` for the lower triangle of a positive definite `a`, factored in a sparse order."""
    symmetric = np.where(np.tri(len(a), dtype=bool), a, a.T)
    order = minimum_degree(np.vectorize(lambda x: x.constant != 0, otypes=[bool])(symmetric))
    factor, failed = _factor(symmetric[np.ix_(order, order)])
    solved = _substitute(factor.T, _substitute(factor, b[order], lower=True), lower=False)
    x = np.empty_like(b)
    x[order] = np.frompyfunc(lambda value: failed.select(math.nan, value), 1, 1)(solved)
    return x


def _triangular_solve(ctx: Context, a: Matrix, b: Matrix) -> list[Matrix]:
    """Solves by substitution, unless this is the second half of a Cholesky solve.

    A solve with a Cholesky factor and then with its transpose is a solve with the matrix, whose
    rows may be eliminated in any order. The factor and the first solve are then dead code.
    """
    lower = ctx.params["lower"]
    on_left = ctx.params["left_side"]
    if ctx.params["transpose_a"] == on_left:  # x a = b is a' x' = b'
        a = a.T
        lower = not lower
    if not on_left:
        b = b.T
    history = ctx.cholesky
    factor = _triangle_key(a if lower else a.T)
    if ctx.params["unit_diagonal"]:
        x = _substitute(a, b, lower, unit_diagonal=True)
    elif not lower and (factor, _key(b)) in history.right_sides:
        x = _solve_reordered(history.matrices[factor], history.right_sides[factor, _key(b)])
    else:
        x = _substitute(a, b, lower)
        if lower and factor in history.matrices:
            history.right_sides[factor, _key(x)] = b
    return [x if on_left else x.T]


def _swap(rows: Matrix, row: int, other: Scalar) -> None:
    """Exchanges `row` with the row, at or below it, whose number is computed."""
    for i in range(row + 1, len(rows)):
        here = other.equals(i)
        for j in range(rows.shape[1]):
            upper = rows[row, j]
            under = rows[i, j]
            rows[row, j] = here.select(under, upper)
            rows[i, j] = here.select(upper, under)


def _permutation(ctx: Context, pivots: Matrix, size: int) -> Matrix:
    order = np.empty((size, 1), object)
    order[:, 0] = [Scalar(ctx.graph, ctx.graph.const("i", n)) for n in range(size)]
    for row, pivot in enumerate(pivots):
        _swap(order, row, pivot)
    return order[:, 0]


def _lu(ctx: Context, a: Matrix) -> list[Matrix]:
    """The LU decomposition with partial pivoting, as LAPACK computes it."""
    pivots = np.empty(min(a.shape), object)
    for k in range(len(pivots)):
        largest = abs(a[k, k])
        pivots[k] = a[k, k].lift(k, "i")
        for i in range(k + 1, len(a)):
            wins = abs(a[i, k]) > largest
            largest = wins.select(abs(a[i, k]), largest)
            pivots[k] = wins.select(i, pivots[k])
        _swap(a, k, pivots[k])
        inverse = a[k, k].equals(0).select(1, 1 / a[k, k])
        for i in range(k + 1, len(a)):
            a[i, k] = a[i, k] * inverse
            for j in range(k + 1, a.shape[1]):
                a[i, j] = a[i, j] - a[i, k] * a[k, j]
    return [a, pivots, _permutation(ctx, pivots, len(a))]


def _custom_linear_solve(ctx: Context, *operands: Nodes) -> list[Nodes]:
    lengths = ctx.params["const_lengths"]
    start = lengths.matvec + lengths.vecmat
    consts = operands[start : start + lengths.solve]
    right_side = operands[sum(lengths) :]
    return ctx.lower_jaxpr(ctx.params["jaxprs"].solve, [*consts, *right_side])


RULES: dict[str, Rule] = {
    "cholesky": _for_each_matrix(_cholesky),
    "triangular_solve": _for_each_matrix(_triangular_solve),
    "lu": _for_each_matrix(_lu),
    "lu_pivots_to_permutation": _for_each_matrix(
        lambda ctx, pivots: [_permutation(ctx, pivots, ctx.params["permutation_size"])], rank=1
    ),
    "custom_linear_solve": _custom_linear_solve,
}
