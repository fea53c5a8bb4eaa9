"""A network as a graph of a few operations, and what each computes in NumPy or JAX.

`agents.tracing` derives a graph from a JAX function. Three back ends interpret it, each through one
table: `OPERATIONS` here, `actors.lane_graph` and `tools.onnx_graph`.

Every value is float32 and [B, size], with a row for each env. A boolean is 0 or 1.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from headrace.policies import xla_program
from headrace.policies.spaces import Array

Arrays = dict[str, Array]  # a policy's weights, under their names in policy.safetensors
Operand = str | float  # the name of an input, a node or a weight, or else a number

DENSE = "dense"
XLA = "xla"  # runs `Graph.program`


class Node(NamedTuple):
    """One use of an operation. An elementwise one broadcasts its operands."""

    name: str
    operation: str  # a key of `OPERATIONS`, or `XLA`
    operands: tuple[Operand, ...]
    size: int
    columns: tuple[int, ...] = ()  # that "take" picks


class Graph(NamedTuple):
    """Nodes in the order that they are computed. A name that nothing here defines is a weight's."""

    inputs: tuple[tuple[str, int], ...]  # the name and the size of each
    nodes: tuple[Node, ...]
    outputs: tuple[tuple[str, str], ...]  # the name of each, and that of its value
    program: str = ""  # see `xla_program`
    unsupported: str = ""  # the operation for which it needs that program, and where that is

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each input and node."""
        return dict(self.inputs) | {node.name: node.size for node in self.nodes}

    @np.errstate(all="ignore")  # both sides of a `where` are computed
    def __call__(self, arrays: Arrays, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name. It computes in JAX if any input or weight is JAX's."""
        values = {**arrays, **inputs}
        xp = namespace(values.values())
        for node in self.nodes:
            operands = [values[x] if isinstance(x, str) else np.float32(x) for x in node.operands]
            if node.operation == XLA:
                values[node.name] = xp.asarray(xla_program.run(self.program, operands))
            else:
                values[node.name] = OPERATIONS[node.operation](xp, node, *operands)
        return {name: values[value] for name, value in self.outputs}

    def as_json(self) -> dict[str, Any]:
        """The form that policy.json holds."""
        stored = {
            "inputs": dict(self.inputs),
            "nodes": [node._asdict() for node in self.nodes],
            "outputs": dict(self.outputs),
        }
        if self.program:
            return stored | {"program": self.program, "unsupported": self.unsupported}
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Graph":
        nodes = [
            Node(x["name"], x["operation"], tuple(x["operands"]), x["size"], tuple(x["columns"]))
            for x in stored["nodes"]
        ]
        return cls(
            inputs=tuple(stored["inputs"].items()),
            nodes=tuple(nodes),
            outputs=tuple(stored["outputs"].items()),
            program=stored.get("program", ""),
            unsupported=stored.get("unsupported", ""),
        )


def namespace(arrays: Iterable[Array]) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise NumPy."""
    for array in arrays:
        if not isinstance(array, np.ndarray | np.generic):
            return array.__array_namespace__()
    return np


def _dense(xp: Any, node: Node, x: Array, kernel: Array, bias: Array) -> Array:
    """A row with several times the kernel's inputs holds that many vectors, side by side."""
    outputs = xp.matmul(x.reshape(-1, len(kernel)), kernel)
    outputs += bias
    return outputs.reshape(-1, node.size)


def _elementwise(function: str) -> Callable[..., Array]:
    def apply(xp: Any, node: Node, *operands: Array) -> Array:
        return getattr(xp, function)(*operands).astype(np.float32, copy=False)

    return apply


def _reduction(function: str) -> Callable[..., Array]:
    """It cuts a row into `node.size` equal parts, and gives a number for each."""

    def apply(xp: Any, node: Node, x: Array) -> Array:
        parts = x.reshape(len(x), node.size, x.shape[1] // node.size)
        return getattr(xp, function)(parts, axis=2).astype(np.float32, copy=False)

    return apply


_SAME_IN_NUMPY = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum"),
    *("less", "less_equal", "equal", "where"),
    *("abs", "exp", "log", "sqrt", "tanh", "sin", "cos", "floor"),
)
ELEMENTWISE = frozenset({*_SAME_IN_NUMPY, "relu"})

# Each is called as `entry(xp, node, *operands)`, where `xp` is NumPy or `jax.numpy`.
OPERATIONS: dict[str, Callable[..., Array]] = {
    **{name: _elementwise(name) for name in _SAME_IN_NUMPY},
    **{name: _reduction(name) for name in ("sum", "max", "argmax")},
    DENSE: _dense,
    "relu": lambda xp, node, x: xp.maximum(x, np.float32(0)),
    "take": lambda xp, node, x: x[:, np.array(node.columns)],
    "concat": lambda xp, node, *parts: xp.concatenate(parts, axis=1),
}
