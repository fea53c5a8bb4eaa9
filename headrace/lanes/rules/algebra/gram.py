"""Recognises and lowers Gram products, `A' diag(w) A`, such as a solver's Hessian.

They are symmetric, so one triangle is enough. Rows of `A` of similar sparsity form a group.
"""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.matmul import Matmul
from headrace.lanes.rules.context import Nodes

_MAX_WIDENING = 1.3  # how many times wider than its own pattern a row's group may be
_MAX_DEPTH = 6  # of nested products that are taken apart


class _Monomial(NamedTuple):
    """A constant times some nodes. A boolean among them is a mask."""

    coefficient: float
    factors: Counter[int]


def row_weights(graph: Graph, left: Nodes, right: Nodes) -> dict[int, int]:
    """`w[k]` for each row in which `left[k]` is `w[k] * right[k]`. Both are [inner, n]."""
    rows = enumerate(zip(left.tolist(), right.tolist(), strict=True))
    ratios = {k: _row_ratio(graph, *pair) for k, pair in rows}
    return {k: _node(graph, ratio) for k, ratio in ratios.items() if ratio is not None}


def _row_ratio(graph: Graph, left: list[int], right: list[int]) -> _Monomial | None:
    found = None
    for dividend_node, divisor_node in zip(left, right, strict=True):
        if graph.constants.get(divisor_node) == 0:
            if graph.constants.get(dividend_node) != 0:
                return None
            continue
        ratio = _ratio(graph, dividend_node, divisor_node)
        if ratio is None:
            return None
        found = found or ratio
        is_same = math.isclose(ratio.coefficient, found.coefficient, rel_tol=3e-7)
        if not is_same or ratio.factors != found.factors:
            return None
    return found or _Monomial(0, Counter())


def _ratio(graph: Graph, dividend_node: int, divisor_node: int) -> _Monomial | None:
    """The quotient as a monomial, or None.

    The divisor is taken as one factor, unless the graph has simplified it away in the product.
    """
    for atom in (graph.operand_if(divisor_node, "neg") or divisor_node, None):
        dividend, divisor = (
            _expand(graph, node, atom, _MAX_DEPTH) for node in (dividend_node, divisor_node)
        )
        if divisor.factors <= dividend.factors and 0 < abs(divisor.coefficient) < math.inf:
            coefficient = dividend.coefficient / divisor.coefficient
            return _Monomial(coefficient, dividend.factors - divisor.factors)
    return None


def _expand(graph: Graph, node: int, atom: int | None, depth: int) -> _Monomial:
    """`node` as a product, in which `atom` is not taken apart."""
    op = graph.ops[node]
    args = graph.args[node]
    if op == "const":
        return _Monomial(float(graph.constants[node]), Counter())
    if depth and node != atom:
        if op == "neg":
            inner = _expand(graph, args[0], atom, depth)
            return _Monomial(-inner.coefficient, inner.factors)
        if op == "mul":
            a, b = (_expand(graph, arg, atom, depth - 1) for arg in args)
            return _Monomial(a.coefficient * b.coefficient, a.factors + b.factors)
        if op == "select" and graph.constants.get(args[2]) == 0:
            inner = _expand(graph, args[1], atom, depth - 1)
            return _Monomial(inner.coefficient, inner.factors + Counter([args[0]]))
    return _Monomial(1, Counter([node]))


def _node(graph: Graph, monomial: _Monomial) -> int:
    node = graph.const("f", monomial.coefficient)
    factors = sorted(monomial.factors.elements())
    for factor in (f for f in factors if graph.kinds[f] == "f"):
        node = graph.make("mul", node, factor)
    for mask in (f for f in factors if graph.kinds[f] == "b"):
        node = graph.make("select", mask, node, graph.const("f", 0))
    return node


def gram(graph: Graph, weights: list[int], matrix: Nodes) -> Nodes:
    """`matrix' diag(weights) matrix`, whose two triangles are the same nodes."""
    size = matrix.shape[1]
    total = np.full((size, size), graph.const("f", 0))
    for columns, rows in _by_pattern(graph, matrix).items():
        its_weights = [weights[k] for k in rows]
        part = matrix[np.ix_(rows, columns)]
        terms = part.size * len(columns) // 2
        if len(columns) >= 6 and terms >= graph.thresholds.min_gram_terms:
            sums = _as_loop(graph, its_weights, part)
        else:
            sums = _unrolled(graph, its_weights, part)
        for (i, j), node in sums.items():
            here = columns[i], columns[j]
            total[here] = total[here[::-1]] = graph.make("add", int(total[here]), node)
    return total


def _by_pattern(graph: Graph, matrix: Nodes) -> dict[tuple[int, ...], list[int]]:
    """Groups of rows, by their nonzero columns. A row may join a group that is a little wider."""
    patterns = [
        frozenset(n for n, node in enumerate(row) if graph.constants.get(node) != 0)
        for row in matrix.tolist()
    ]
    groups: dict[frozenset[int], list[int]] = defaultdict(list)
    for k in sorted(range(len(patterns)), key=lambda k: -len(patterns[k])):
        own = patterns[k]
        fits = (wide for wide in groups if own <= wide and len(wide) <= _MAX_WIDENING * len(own))
        groups[min(fits, key=len, default=own)].append(k)
    return {tuple(sorted(columns)): rows for columns, rows in groups.items()}


def _unrolled(graph: Graph, weights: list[int], matrix: Nodes) -> dict[tuple[int, int], int]:
    graph.charge(matrix.size * matrix.shape[1] // 2)
    sums: dict[tuple[int, int], int] = defaultdict(lambda: graph.const("f", 0))
    for weight, row in zip(weights, matrix.tolist(), strict=True):
        for i, node in enumerate(row):
            weighted = graph.make("mul", weight, node)
            for j in range(i + 1):
                sums[i, j] = graph.make("add", sums[i, j], graph.make("mul", weighted, row[j]))
    return sums


def _as_loop(graph: Graph, weights: list[int], matrix: Nodes) -> dict[tuple[int, int], int]:
    inner, size = matrix.shape
    product = Matmul(size, inner, size, is_gram=True)
    block = graph.matmul(product, [*weights, *matrix.ravel().tolist()])
    lower = ((i, j) for i in range(size) for j in range(i + 1))
    return {at: graph.entry(block, product.result_offset(*at), "f") for at in lower}
