"""A node with Python's operators, so that formulas read as formulas."""

from __future__ import annotations

from typing import Any

from headrace.lanes.ir.graph import Graph


class Scalar:
    """Arithmetic follows the node's kind; integers compare as signed and shift logically."""

    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph = graph
        self.node = node

    @property
    def kind(self) -> str:
        return self.graph.kinds[self.node]

    @property
    def known(self) -> Any:
        """The value of a constant, else None."""
        return self.graph.values.get(self.node)

    def like(self, value: Operand, kind: str | None = None) -> Scalar:
        if isinstance(value, Scalar):
            return value
        return Scalar(self.graph, self.graph.const(kind or self.kind, value))

    def op(self, name: str, *others: Operand) -> Scalar:
        nodes = (self.like(other).node for other in others)
        return Scalar(self.graph, self.graph.make(name, self.node, *nodes))

    def pick(self, yes: Operand, no: Operand, kind: str = "f") -> Scalar:
        """`yes` where this is true, else `no`. `kind` is for when both are plain numbers."""
        kind = next((side.kind for side in (yes, no) if isinstance(side, Scalar)), kind)
        return self.op("select", self.like(yes, kind), self.like(no, kind))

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
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.op("neg") if self.kind == "f" else 0 - self

    def __abs__(self) -> Scalar:
        return self.op("abs") if self.kind == "f" else (self < 0).pick(-self, self)

    def __lt__(self, other: Operand) -> Scalar:
        return self._by_kind("lt", "ilt", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.like(other) < self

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
        raise TypeError("a node has no truth value while compiling: use pick()")

    def clip(self, low: float, high: float) -> Scalar:
        """Keeps a NaN."""
        raised = (self < low).pick(low, self)
        return (raised > high).pick(high, raised)


Operand = Scalar | float
