"""Algebra that the graph applies as each node is made.

Each shortcut returns an equal but cheaper node, or None. They keep every rounding, and may change
the sign of a zero. Only `0 * x` can hide a NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headrace.lanes.ir.graph import Graph


def _add(g: Graph, a: int, b: int) -> int | None:
    if g.values.get(b) == 0:
        return a
    for kept, other in ((a, b), (b, a)):
        if (negated := g.operand(other, "neg")) is not None:
            return g.make("sub", kept, negated)
    return None


def _sub(g: Graph, a: int, b: int) -> int | None:
    if g.values.get(b) == 0:
        return a
    if g.values.get(a) == 0:
        return g.make("neg", b)
    negated = g.operand(b, "neg")
    return None if negated is None else g.make("add", a, negated)


def _mul(g: Graph, a: int, b: int) -> int | None:
    factor = g.values.get(b)
    if factor == 0:
        return g.const("f", 0)
    if factor == 1:
        return a
    if factor == 0.5 and g.ops[a] == "add" and g.args[a][0] == g.args[a][1]:
        return g.args[a][0]  # the mean of a symmetric matrix and its transpose
    if factor is not None and factor < 0:
        return g.make("neg", g.make("mul", a, g.const("f", -factor)))
    for kept, other in ((a, b), (b, a)):
        if (negated := g.operand(other, "neg")) is not None:
            return g.make("neg", g.make("mul", kept, negated))
    return None


def _div(g: Graph, a: int, b: int) -> int | None:
    divisor = g.values.get(b)
    if divisor is not None and 1e-30 < abs(divisor) < 1e30:
        return g.make("mul", a, g.const("f", 1 / divisor))  # XLA rounds this way too
    return None


def _abs(g: Graph, a: int) -> int | None:
    if g.ops[a] == "abs":
        return a
    negated = g.operand(a, "neg")
    return None if negated is None else g.make("abs", negated)


def _and(g: Graph, a: int, b: int) -> int | None:
    ones = True if g.kinds[a] == "b" else -1
    if a == b or g.values.get(b) == ones:
        return a
    return b if g.values.get(b) == 0 else None


def _or(g: Graph, a: int, b: int) -> int | None:
    if a == b or g.values.get(b) == 0:
        return a
    if g.values.get(b) is True:
        return b
    return b if _zero_implies(g, a, b) else a if _zero_implies(g, b, a) else None


def _zero_implies(g: Graph, zero: int, small: int) -> bool:
    """Whether these are `x == 0` and `|x| <= c`, as `isclose(x, 0)` makes for every safe norm."""
    if g.ops[zero] != "eq" or g.ops[small] != "le":
        return False
    (x, nought), (size, bound) = g.args[zero], g.args[small]
    return (
        g.values.get(nought) == 0 and g.operand(size, "abs") == x and g.values.get(bound, -1) >= 0
    )


def _select(g: Graph, test: int, yes: int, no: int) -> int | None:
    if test in g.values:
        return yes if g.values[test] else no
    if yes == no:
        return yes
    if (opposite := g.operand(test, "not")) is not None:
        return g.make("select", opposite, no, yes)
    if g.operand(yes, "select") == test:
        return g.make("select", test, g.args[yes][1], no)
    if g.operand(no, "select") == test:
        return g.make("select", test, yes, g.args[no][2])
    return None


def _unless_zero(g: Graph, a: int, b: int) -> int | None:
    return a if g.values.get(b) == 0 else None


SHORTCUTS: dict[str, Callable[..., int | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "abs": _abs,
    "and": _and,
    "or": _or,
    "select": _select,
    "eq": lambda g, a, b: (
        g.make("eq", g.args[a][0], b) if g.ops[a] == "neg" and g.values.get(b) == 0 else None
    ),
    "neg": lambda g, a: g.operand(a, "neg"),
    "not": lambda g, a: g.operand(a, "not"),
    "imul": lambda g, a, b: {0: b, 1: a}.get(g.values.get(b, -1)),
    **dict.fromkeys(("iadd", "isub", "xor", "shl", "lshr", "ashr"), _unless_zero),
}
