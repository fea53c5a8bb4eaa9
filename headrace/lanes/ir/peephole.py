"""Peephole rewrites, which the graph applies as each node is made.

Each takes a new node's operands, and returns an equal but cheaper node, or None. A commutative
operation has any constant as its second operand. The rewrites keep every rounding, but may change
the sign of a zero. Only `0 * x` can hide a NaN.
"""

from collections.abc import Callable
from typing import Any, Protocol

from headrace.lanes.ir.ops import Kind


class _Graph(Protocol):
    """The part of `graph.Graph` that a rewrite uses."""

    ops: list[str]
    args: list[tuple[int, ...]]
    kinds: list[Kind]
    constants: dict[int, Any]

    def const(self, kind: Kind, value: Any) -> int: ...

    def make(self, op: str, *args: int) -> int: ...

    def operand_if(self, node: int, op: str) -> int | None: ...


def _add(g: _Graph, a: int, b: int) -> int | None:
    if g.constants.get(b) == 0:
        return a
    for kept, other in ((a, b), (b, a)):
        if (negated := g.operand_if(other, "neg")) is not None:
            return g.make("sub", kept, negated)
    return None


def _sub(g: _Graph, a: int, b: int) -> int | None:
    if g.constants.get(b) == 0:
        return a
    if g.constants.get(a) == 0:
        return g.make("neg", b)
    negated = g.operand_if(b, "neg")
    return None if negated is None else g.make("add", a, negated)


def _mul(g: _Graph, a: int, b: int) -> int | None:
    """Also moves negations outward, where an addition can absorb them."""
    factor = g.constants.get(b)
    if factor == 0:
        return g.const("f", 0)
    if factor == 1:
        return a
    if factor == 0.5 and g.ops[a] == "add" and g.args[a][0] == g.args[a][1]:
        return g.args[a][0]  # as in the mean of a symmetric matrix and its transpose
    if factor is not None and factor < 0:
        return g.make("neg", g.make("mul", a, g.const("f", -factor)))
    for kept, other in ((a, b), (b, a)):
        if (negated := g.operand_if(other, "neg")) is not None:
            return g.make("neg", g.make("mul", kept, negated))
    return None


def _div(g: _Graph, a: int, b: int) -> int | None:
    divisor = g.constants.get(b)
    if divisor is not None and 1e-30 < abs(divisor) < 1e30:
        return g.make("mul", a, g.const("f", 1 / divisor))  # XLA rounds this way too
    return None


def _abs(g: _Graph, a: int) -> int | None:
    if g.ops[a] == "abs":
        return a
    negated = g.operand_if(a, "neg")
    return None if negated is None else g.make("abs", negated)


def _eq(g: _Graph, a: int, b: int) -> int | None:
    if g.ops[a] == "neg" and g.constants.get(b) == 0:
        return g.make("eq", g.args[a][0], b)
    return None


def _imul(g: _Graph, a: int, b: int) -> int | None:
    factor = g.constants.get(b)
    if factor == 0:
        return b
    return a if factor == 1 else None


def _and(g: _Graph, a: int, b: int) -> int | None:
    all_ones = True if g.kinds[a] == "b" else -1
    if a == b or g.constants.get(b) == all_ones:
        return a
    return b if g.constants.get(b) == 0 else None


def _or(g: _Graph, a: int, b: int) -> int | None:
    if a == b or g.constants.get(b) == 0:
        return a
    if g.constants.get(b) is True or _implies(g, a, b):
        return b
    return a if _implies(g, b, a) else None


def _implies(g: _Graph, is_zero: int, is_small: int) -> bool:
    """Whether these are `x == 0` and `|x| <= c`, which `isclose(x, 0)` makes in every safe norm."""
    if g.ops[is_zero] != "eq" or g.ops[is_small] != "le":
        return False
    x, zero = g.args[is_zero]
    magnitude, bound = g.args[is_small]
    return (
        g.constants.get(zero) == 0
        and g.operand_if(magnitude, "abs") == x
        and g.constants.get(bound, -1) >= 0
    )


def _select(g: _Graph, condition: int, if_true: int, if_false: int) -> int | None:
    if condition in g.constants:
        return if_true if g.constants[condition] else if_false
    if if_true == if_false:
        return if_true
    if (opposite := g.operand_if(condition, "not")) is not None:
        return g.make("select", opposite, if_false, if_true)
    if g.operand_if(if_true, "select") == condition:
        return g.make("select", condition, g.args[if_true][1], if_false)
    if g.operand_if(if_false, "select") == condition:
        return g.make("select", condition, if_true, g.args[if_false][2])
    return None


def _zero_is_identity(g: _Graph, a: int, b: int) -> int | None:
    return a if g.constants.get(b) == 0 else None


PEEPHOLES: dict[str, Callable[..., int | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "abs": _abs,
    "eq": _eq,
    "imul": _imul,
    "and": _and,
    "or": _or,
    "select": _select,
    "neg": lambda g, a: g.operand_if(a, "neg"),
    "not": lambda g, a: g.operand_if(a, "not"),
    **dict.fromkeys(("iadd", "isub", "xor", "shl", "lshr", "ashr"), _zero_is_identity),
}
