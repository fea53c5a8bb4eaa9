"""Writes a policy's graph as ONNX nodes."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from headrace.policies.graph import DENSE, Arrays, Graph, Node


class OnnxBuilder:
    """Collects the nodes and constants of an ONNX graph. Values are referred to by name."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, TensorProto] = {}

    def constant(self, value: ArrayLike, name: str | None = None) -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        """Adds a node, and returns the name of its output."""
        name = f"{operator.lower()}_{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def add_graph(self, graph: Graph, arrays: Arrays, inputs: Mapping[str, str]) -> dict[str, str]:
        """Adds a policy's graph, and returns the names of its outputs."""
        values = dict(inputs)
        sizes = graph.sizes

        def name_of(operand: str | float) -> str:
            if not isinstance(operand, str):
                return self.constant(np.float32(operand))
            return values.get(operand) or self.constant(arrays[operand], operand)

        for node in graph.nodes:
            first_size = sizes.get(str(node.operands[0]), 0)
            entry = ONNX_OPERATIONS[node.operation]
            values[node.name] = entry(self, node, first_size, *map(name_of, node.operands))
        return {name: values[value] for name, value in graph.outputs}


def _plain(operator: str, builder: OnnxBuilder, node: Node, size: int, *operands: str) -> str:
    return builder.node(operator, *operands)


def _comparison(operator: str, builder: OnnxBuilder, node: Node, size: int, *operands: str) -> str:
    return builder.node("Cast", builder.node(operator, *operands), to=TensorProto.FLOAT)


def _where(builder: OnnxBuilder, node: Node, size: int, condition: str, *cases: str) -> str:
    return builder.node("Where", builder.node("Cast", condition, to=TensorProto.BOOL), *cases)


def _dense(builder: OnnxBuilder, node: Node, size: int, x: str, kernel: str, bias: str) -> str:
    inputs = builder.constants[kernel].dims[0]
    if size == inputs:
        return builder.node("Gemm", x, kernel, bias)
    vectors = builder.node("Reshape", x, builder.integers(-1, inputs))
    outputs = builder.node("Gemm", vectors, kernel, bias)
    return builder.node("Reshape", outputs, builder.integers(-1, node.size))


def _parts(builder: OnnxBuilder, node: Node, size: int, x: str) -> str:
    return builder.node("Reshape", x, builder.integers(-1, node.size, size // node.size))


def _sum(builder: OnnxBuilder, node: Node, size: int, x: str) -> str:
    parts = _parts(builder, node, size, x)
    return builder.node("ReduceSum", parts, builder.integers(2), keepdims=0)


def _max(builder: OnnxBuilder, node: Node, size: int, x: str) -> str:
    return builder.node("ReduceMax", _parts(builder, node, size, x), axes=[2], keepdims=0)


def _argmax(builder: OnnxBuilder, node: Node, size: int, x: str) -> str:
    index = builder.node("ArgMax", _parts(builder, node, size, x), axis=2, keepdims=0)
    return builder.node("Cast", index, to=TensorProto.FLOAT)


def _take(builder: OnnxBuilder, node: Node, size: int, x: str) -> str:
    return builder.node("Gather", x, builder.integers(*node.columns), axis=1)


_OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    **{name: name.title() for name in ("add", "abs", "exp", "log", "sqrt", "floor")},
    **{name: name.title() for name in ("relu", "tanh", "sin", "cos")},
}

# An entry for each of `policies.graph.OPERATIONS`. `size` is that of the first operand's rows.
ONNX_OPERATIONS: dict[str, Callable[..., str]] = {
    **{name: partial(_plain, operator) for name, operator in _OPERATORS.items()},
    "less": partial(_comparison, "Less"),
    "less_equal": partial(_comparison, "LessOrEqual"),
    "equal": partial(_comparison, "Equal"),
    "where": _where,
    "sum": _sum,
    "max": _max,
    "argmax": _argmax,
    "take": _take,
    "concat": lambda builder, node, size, *parts: builder.node("Concat", *parts, axis=1),
    DENSE: _dense,
}
