"""A scalar program as numbered nodes, simplified as they are made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.matmul import Product
from headrace.lanes.ops import OPS, signed

MAX_NODES = 400_000
MAX_WORK = 4_000_000  # array elements visited, whether or not they make a node


@dataclass
class Loop:
    """A body that runs `trips` times, or until no lane is `active` after a trip.

    With a `guard`, it runs once if any lane has that set, and otherwise leaves its results unset.
    """

    trips: int
    guard: int | None = None
    active: int | None = None
    first: dict[int, int] = field(default_factory=dict)  # carry -> its value on entry
    following: dict[int, int] = field(default_factory=dict)  # carry -> its value next time


class Graph:
    """Equal nodes are shared, and a node belongs to the innermost loop that it depends on.

    The second rule is all that hoisting takes. Besides the operations of `OPS`, a node is a
    "const", an "input", a loop's "carry", the "last" value that a loop's node took, or a value
    taken "inside" a guarded body; or a whole "matmul", or one "entry" of its result.
    """

    def __init__(self) -> None:
        self.ops: list[str] = []
        self.args: list[tuple[int, ...]] = []
        self.kinds: list[str] = []
        self.scopes: list[int] = []  # 0 outside every loop; an inner loop has the higher number
        self.values: dict[int, Any] = {}
        self.inputs: dict[int, int] = {}  # node -> its slot in a frame
        self.loops: dict[int, Loop] = {}
        self.products: dict[int, Product] = {}
        self.entries: dict[int, int] = {}  # node -> its place in its product's result
        self._known: dict[tuple[Any, ...], int] = {}
        self.scope = 0
        self._work = 0

    def spend(self, work: int) -> None:
        """Account for work about to be done, so that a huge program is refused at once."""
        self._work += work
        if self._work > MAX_WORK:
            raise UnsupportedOperation(f"a program of over {MAX_WORK:,} array elements")

    def _add(self, op: str, args: tuple[int, ...], kind: str, scope: int) -> int:
        if len(self.ops) >= MAX_NODES:
            raise UnsupportedOperation(f"a program of over {MAX_NODES:,} operations")
        self.ops.append(op)
        self.args.append(args)
        self.kinds.append(kind)
        self.scopes.append(scope)
        return len(self.ops) - 1

    def input(self, kind: str) -> int:
        node = self._add("input", (), kind, 0)
        self.inputs[node] = len(self.inputs)
        return node

    def const(self, kind: str, value: Any) -> int:
        value = np.float32(value) if kind == "f" else signed(value) if kind == "i" else bool(value)
        key = (kind, value.tobytes() if kind == "f" else value)
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self._add("const", (), kind, 0)
            self.values[node] = value
        return node

    def make(self, op: str, *args: int) -> int:
        spec, values = OPS[op], self.values
        if spec.commutes and (args[0] in values, args[0]) > (args[1] in values, args[1]):
            args = (args[1], args[0])  # one order for sharing, with a constant second
        key = (op, *args)
        node = self._known.get(key)
        if node is None:
            kind = spec.kind or self.kinds[args[-1]]
            if all(arg in values for arg in args):
                node = self.const(kind, spec.fold(*(values[arg] for arg in args)))
            elif op in _SHORTCUTS:
                node = _SHORTCUTS[op](self, *args)
            if node is None:
                node = self._add(op, args, kind, max(self.scopes[arg] for arg in args))
            self._known[key] = node
        return node

    def matmul(self, product: Product, operands: list[int]) -> list[int]:
        """The entries of a product of floats, row by row, from its operands' likewise."""
        scope = max(self.scopes[node] for node in operands)
        whole = self._add("matmul", tuple(operands), "f", scope)
        self.products[whole] = product
        places = [product.result_place(*at) for at in np.ndindex(product.rows, product.columns)]
        entries = {self._add("entry", (whole,), "f", scope): place for place in places}
        self.entries |= entries
        return list(entries)

    @contextmanager
    def loop(self, trips: int, guard: int | None = None) -> Iterator[Loop]:
        outer, self.scope = self.scope, len(self.loops) + 1
        self.loops[self.scope] = Loop(trips, guard)
        yield self.loops[self.scope]
        self.scope = outer

    def carry(self, first: int) -> int:
        """A value that the open loop passes from one trip to the next."""
        node = self._add("carry", (), self.kinds[first], self.scope)
        self.loops[self.scope].first[node] = first
        return node

    def inside(self, node: int, outer: int) -> int:
        """`node`, tied to the open body so that its uses stay there. `outer` is the next scope.

        What varies only further out is left free, since hoisting its uses saves more.
        """
        if node in self.values or self.scopes[node] < outer:
            return node
        return self._add("inside", (node,), self.kinds[node], self.scope)

    def last(self, node: int) -> int:
        """What `node` was in the last trip of the loop that has just closed."""
        if self.scopes[node] <= self.scope:
            return node
        return self._add("last", (node,), self.kinds[node], self.scope)

    def operand(self, node: int, op: str) -> int | None:
        """The first operand of `node`, if `op` made it."""
        return self.args[node][0] if self.ops[node] == op else None


# Each shortcut returns an equal but cheaper node, or None. They keep every rounding, and may change
# the sign of a zero. Only `0 * x` can hide a NaN.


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
    return None


def _unless_zero(g: Graph, a: int, b: int) -> int | None:
    return a if g.values.get(b) == 0 else None


_SHORTCUTS: dict[str, Callable[..., int | None]] = {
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
