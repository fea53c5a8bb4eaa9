"""What a lowering rule works with: arrays of nodes, and the context of one equation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from headrace.lanes.ir.arithmetic import DType, kind_of
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.memory import as_words
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import Aval, Eqn, is_key, unwrap_keys

Nodes = NDArray[np.int64]  # an array's elements as node numbers; a PRNG key adds a last axis of 2
Scalars = NDArray[Any]  # an object array of `Scalar`s


def constant_nodes(graph: Graph, array: ArrayLike, dtype: DType) -> Nodes:
    """Makes a constant node for each element of an array."""
    kind = kind_of(dtype)
    values = np.asarray(unwrap_keys(array)) if is_key(dtype) else np.asarray(array, dtype)
    graph.charge(values.size)
    nodes = [graph.const(kind, value) for value in values.ravel().tolist()]
    return np.array(nodes, np.int64).reshape(values.shape)


class Table:
    """A large constant. Indexing reads it from memory, so its elements need not become nodes."""

    def __init__(self, graph: Graph, values: NDArray[Any]) -> None:
        self._graph = graph
        self.values = values
        self.shape = values.shape
        self.size = values.size

    @cached_property
    def nodes(self) -> Nodes:
        return constant_nodes(self._graph, self.values, self.values.dtype)

    @cached_property
    def _block(self) -> int:
        return self._graph.table(as_words(self.values))

    def load(self, index: Scalar, offset: int) -> int:
        """The node of element `index + offset` of the flattened table."""
        kind = kind_of(self.values.dtype)
        if index.constant is not None:
            return self._graph.const(kind, self.values.flat[index.constant + offset])
        return self._graph.load(self._block, offset, index.node, kind)


Value = Nodes | Table  # a lowered array


def as_nodes(x: Value) -> Nodes:
    return x.nodes if isinstance(x, Table) else x


MatrixKey = tuple[int, ...]  # the nodes of a matrix, or of its lower triangle


@dataclass
class CholeskyHistory:
    """What a program has lowered so far, by which `algebra.linalg` recognises a Cholesky solve."""

    # factor -> the matrix that was factored
    matrices: dict[MatrixKey, Scalars] = field(default_factory=dict)
    # (factor, result of a forward substitution with it) -> the right-hand side
    right_sides: dict[tuple[MatrixKey, MatrixKey], Scalars] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """A rule's first argument: the equation to lower, and the graph that receives its nodes."""

    graph: Graph
    eqn: Eqn
    lower_jaxpr: Callable[[Any, Sequence[Value]], list[Nodes]]  # for a nested jaxpr
    cholesky: CholeskyHistory

    @property
    def params(self) -> dict[str, Any]:
        return self.eqn.params

    @property
    def in_dtype(self) -> DType:
        """The dtype of the first operand."""
        return self.eqn.invars[0].aval.dtype

    @property
    def out_aval(self) -> Aval:
        """The shape and dtype of the first result."""
        return self.eqn.outvars[0].aval

    def constant(self, value: ArrayLike) -> Nodes:
        """Constants of the first result's dtype."""
        return constant_nodes(self.graph, value, self.out_aval.dtype)

    def map(self, formula: Callable[..., Scalar], *arrays: Nodes) -> Nodes:
        """Applies `formula` element by element, with broadcasting."""
        graph = self.graph
        broadcast = np.broadcast_arrays(*arrays)
        distinct = _without_repeats(broadcast) if broadcast[0].size > 4 else broadcast
        graph.charge(distinct[0].size)
        rows = zip(*(array.ravel().tolist() for array in distinct), strict=True)
        nodes = [formula(*[Scalar(graph, node) for node in row]).node for row in rows]
        result = np.array(nodes, np.int64).reshape(distinct[0].shape)
        if distinct is broadcast:
            return result
        return np.broadcast_to(result, broadcast[0].shape).copy()

    def select(self, test: Nodes | Scalar, if_true: Nodes, if_false: Nodes) -> Nodes:
        """Selects element by element, by an array of booleans or by a single one."""
        if isinstance(test, Scalar):
            if test.constant is not None:
                return if_true if test.constant else if_false
            test = np.array(test.node)
        return self.map(Scalar.select, test, if_true, if_false)


def _without_repeats(arrays: Sequence[Nodes]) -> Sequence[Nodes]:
    """Cuts to length 1 each axis along which none of the arrays varies, as in a rolled loop."""
    for axis, length in enumerate(arrays[0].shape):
        first = (*[slice(None)] * axis, slice(1))
        if length > 1 and all(x.strides[axis] == 0 or (x == x[first]).all() for x in arrays):
            arrays = [x[first] for x in arrays]
    return arrays


# Takes a `Context` and the equation's operands, and returns its result or a list of its results.
Rule = Callable[..., Nodes | list[Nodes]]
