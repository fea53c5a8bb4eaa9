"""Builds a graph node by node, while the weights that it reads are still JAX values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace.policies.graph import DENSE, Arrays, Graph, Node, Operand

Shape = tuple[int, ...]

_MOST_COLUMNS = 2**18  # of a value, so that policy.json stays a few megabytes


class Unsupported(Exception):
    """A graph's operations cannot express an equation. The message names it."""


@dataclass(frozen=True, eq=False)
class _Step:
    """A node that has no name yet, or an input, whose `operation` is its name."""

    operation: str
    operands: tuple[Any, ...]  # other steps, and weights
    size: int
    columns: tuple[int, ...] = ()


@dataclass(frozen=True)
class Row:
    """A value that depends on the inputs, as one env sees it. The graph holds it flat."""

    step: _Step
    shape: Shape
    dtype: Any

    @property
    def size(self) -> int:
        return self.step.size

    def reshaped(self, *shape: int) -> "Row":
        assert math.prod(shape) == self.size, (shape, self.size)
        return replace(self, shape=shape)


Value = Any  # a `Row`; or else a weight, which is a JAX tracer, or NumPy's array if it is constant


class GraphBuilder:
    """Makes flat rows from others. `finish` keeps those that the outputs depend on."""

    def __init__(self, input_sizes: Mapping[str, int]) -> None:
        self.inputs = {
            name: Row(_Step(name, (), size), (1, size), np.float32)
            for name, size in input_sizes.items()
        }

    def node(self, operation: str, size: int, *operands: Value, columns: Shape = ()) -> Row:
        if size > _MOST_COLUMNS:
            raise Unsupported(f"an array of {size:,} numbers")
        steps = tuple(x.step if isinstance(x, Row) else x for x in operands)
        return Row(_Step(operation, steps, size, columns), (size,), np.float32)

    def elementwise(self, operation: str, *operands: Value) -> Row:
        shape = np.broadcast_shapes(*(x.shape for x in map(_with_shape, operands)))
        size = math.prod(shape)
        fitted = [self._broadcast(_with_shape(x), shape) for x in operands]
        rows = [x for x in fitted if isinstance(x, Row)]
        weights = [x for x in fitted if not isinstance(x, Row)]
        if len(weights) == 1 and len(rows) == 1 and rows[0].size == size:
            if operation == "maximum" and _is_number(weights[0]) and weights[0].item() == 0:
                return self.node("relu", size, rows[0]).reshaped(*shape)
            if operation == "add" and (layer := self._with_bias(rows[0], weights[0])):
                return layer.reshaped(*shape)
        return self.node(operation, size, *fitted).reshaped(*shape)

    def dense(self, x: Row, kernel: Value) -> Row:
        """Multiplies each of the vectors that lie side by side in `x` by a matrix of weights."""
        inputs, outputs = kernel.shape
        return self.node(DENSE, x.size // inputs * outputs, x, kernel, None)

    def take(self, x: Row, columns: np.ndarray) -> Row:
        """The elements of `x` with these flat indices, in their shape."""
        flat = columns.ravel()
        if np.array_equal(flat, np.arange(x.size)):
            return x.reshaped(*columns.shape)
        if _is_plain_dense(x) and len(flat) < x.size:  # compute only the outputs that are kept
            source, kernel, bias = x.step.operands
            kept_bias = None if bias is None else bias[flat]
            taken = self.node(DENSE, len(flat), source, kernel[:, flat], kept_bias)
        else:
            taken = self.node("take", len(flat), x, columns=tuple(flat.tolist()))
        return taken.reshaped(*columns.shape)

    def concat(self, parts: Sequence[Value]) -> Row:
        rows = [self.as_row(part) for part in parts if _with_shape(part).size]
        if len(rows) == 1:
            return rows[0]
        return self.node("concat", sum(row.size for row in rows), *rows)

    def as_row(self, value: Value) -> Row:
        """A weight becomes a row that is the same in every env."""
        if isinstance(value, Row):
            return value
        first = self.take(next(iter(self.inputs.values())), np.zeros(1, int))
        zero = self.node("less", 1, first, first)
        return self.node("add", value.size, zero, value.ravel()).reshaped(*value.shape)

    def _broadcast(self, x: Value, shape: Shape) -> Value:
        """A flat value with one element, or with one for each of `shape`."""
        if isinstance(x, Row):
            if x.size == 1:
                return x
            return self.take(x, np.broadcast_to(np.arange(x.size).reshape(x.shape), shape))
        if x.size == 1:
            return x.ravel()
        return x.__array_namespace__().broadcast_to(x, shape).ravel()

    def _with_bias(self, x: Row, bias: Value) -> Row | None:
        if not _is_plain_dense(x) or x.step.operands[2] is not None or bias.size != x.size:
            return None
        return self.node(DENSE, x.size, *x.step.operands[:2], bias)

    def finish(self, outputs: Mapping[str, Value]) -> tuple[Graph, Arrays]:
        """The graph of these outputs, and its weights by name."""
        results = {name: self.as_row(value).step for name, value in outputs.items()}
        names = {row.step: name for name, row in self.inputs.items()}
        weights = _WeightNames()
        nodes: list[Node] = []
        for step in _in_order(list(results.values())):
            if step in names:
                continue
            names[step] = f"x_{len(nodes)}"
            if step.operation == DENSE:
                operands = [names[step.operands[0]], *weights.of_dense(*step.operands[1:])]
            else:
                operands = [
                    names[x] if isinstance(x, _Step) else weights.of_other(x) for x in step.operands
                ]
            nodes.append(
                Node(names[step], step.operation, tuple(operands), step.size, step.columns)
            )
        graph = Graph(
            inputs=tuple((name, row.size) for name, row in self.inputs.items()),
            nodes=tuple(nodes),
            outputs=tuple((name, names[step]) for name, step in results.items()),
        )
        return graph, weights.arrays


class _WeightNames:
    """Names weights by counting those of each kind: `kernel_0`, `bias_0`, `weight_0` and so on."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._counts: Counter[str] = Counter()

    def of_dense(self, kernel: Value, bias: Value | None) -> list[Operand]:
        if bias is None:
            bias = np.zeros(kernel.shape[1])
        return [self._add("kernel", kernel), self._add("bias", bias)]

    def of_other(self, weight: Value) -> Operand:
        return float(weight.item()) if _is_number(weight) else self._add("weight", weight)

    def _add(self, kind: str, weight: Value) -> str:
        name = f"{kind}_{self._counts[kind]}"
        self._counts[kind] += 1
        self.arrays[name] = jnp.asarray(weight, jnp.float32)
        return name


def _in_order(results: list[_Step]) -> list[_Step]:
    """The steps that these depend on, each after its operands."""
    ordered: dict[_Step, None] = {}
    stack = results[::-1]
    while stack:
        missing = [x for x in stack[-1].operands if isinstance(x, _Step) and x not in ordered]
        if missing:
            stack += missing[::-1]
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def _with_shape(value: Value) -> Value:
    return np.array(value, np.float32) if isinstance(value, int | float) else value


def _is_number(weight: Value) -> bool:
    """Whether it is one constant that JSON can hold."""
    is_constant = isinstance(weight, np.ndarray) and weight.size == 1
    return is_constant and math.isfinite(weight.item())


def _is_plain_dense(x: Row) -> bool:
    """Whether it is a dense layer's output for one vector."""
    return x.step.operation == DENSE and x.step.operands[1].shape[1] == x.size
