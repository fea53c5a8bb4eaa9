"""Wraps a node in Python's operators, so that a lowering rule reads as a formula."""

from __future__ import annotations

from typing import Any

from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.ops import Kind


class Scalar:
    """A node of a graph. Its operators add nodes to that graph, and accept plain numbers too.

    The node's kind selects float or integer operations. Integers compare as signed, and `>>` is a
    logical shift. `==` is not overloaded: use `equals`.
    """

    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph = graph
        self.node = node

    @property
    def kind(self) -> Kind:
        return self.graph.kinds[self.node]

    @property
    def constant(self) -> Any:
        """The node's value if it is a constant, and otherwise None."""
        return self.graph.constants.get(self.node)

    def lift(self, value: Operand, kind: Kind | None = None) -> Scalar:
        """Turns a plain number into a constant of this graph, by default of this node's kind."""
        if isinstance(value, Scalar):
            return value
        return Scalar(self.graph, self.graph.const(kind or self.kind, value))

    def op(self, name: str, *others: Operand) -> Scalar:
        """Applies an operation of `ops.OPS`, with this node as its first operand."""
        nodes = (self.lift(other).node for other in others)
        return Scalar(self.graph, self.graph.make(name, self.node, *nodes))

    def select(self, if_true: Operand, if_false: Operand, kind: Kind = "f") -> Scalar:
        """Selects by this boolean. `kind` is the result's, when both sides are plain numbers."""
        if isinstance(if_true, Scalar):
            kind = if_true.kind
        elif isinstance(if_false, Scalar):
            kind = if_false.kind
        return self.op("select", self.lift(if_true, kind), self.lift(if_false, kind))

    def _by_kind(self, for_floats: str, for_integers: str, other: Operand) -> Scalar:
        return self.op(for_floats if self.kind == "f" else for_integers, other)

    def __add__(self, other: Operand) -> Scalar:
        return self._by_kind("add", "iadd", other)

    def __sub__(self, other: Operand) -> Scalar:
        return self._by_kind("sub", "isub", other)

    def __mul__(self, other: Operand) -> Scalar:
        return self._by_kind("mul", "imul", other)

    def __truediv__(self, other: Operand) -> Scalar:
        return self.op("div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Scalar:
        return self.lift(other) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return self.lift(other) / self

    def __neg__(self) -> Scalar:
        return self.op("neg") if self.kind == "f" else 0 - self

    def __abs__(self) -> Scalar:
        return self.op("abs") if self.kind == "f" else (self < 0).select(-self, self)

    def __lt__(self, other: Operand) -> Scalar:
        return self._by_kind("lt", "ilt", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.lift(other) < self

    def equals(self, other: Operand) -> Scalar:
        return ~(self ^ other) if self.kind == "b" else self._by_kind("eq", "ieq", other)

    def is_nan(self) -> Scalar:
        return self.op("ne", self)

    def __and__(self, other: Operand) -> Scalar:
        return self.op("and", other)

    def __or__(self, other: Operand) -> Scalar:
        return self.op("or", other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.op("xor", other)

    def __invert__(self) -> Scalar:
        return self.op("not") if self.kind == "b" else self ^ -1

    def __lshift__(self, other: Operand) -> Scalar:
        return self.op("shl", other)

    def __rshift__(self, other: Operand) -> Scalar:
        return self.op("lshr", other)

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value while compiling: use select()")

    def clip(self, low: float, high: float) -> Scalar:
        """Clamps to a range. NaN stays NaN."""
        raised = (self < low).select(low, self)
        return (raised > high).select(high, raised)


Operand = Scalar | float
