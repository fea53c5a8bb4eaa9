"""What a rule is given: one equation, and the means to make nodes for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.memory import as_words
from headrace.lanes.ir.scalar import Scalar

Nodes = NDArray[np.int64]  # an array's elements as node numbers; a PRNG key adds a last axis of 2

NARROW = ("int8", "uint8", "int16", "uint16")  # held in 32 bits, and wrapped after each equation
_KINDS = {
    "float32": "f",
    "bool": "b",
    **dict.fromkeys(("int32", "uint32", "key<fry>", *NARROW), "i"),
}


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def kind_of(dtype: Any) -> str:
    if dtype.name not in _KINDS:
        raise UnsupportedOperation(f"values of type {dtype.name}")
    return _KINDS[dtype.name]


def stored_shape(aval: Any) -> tuple[int, ...]:
    return (*aval.shape, 2) if is_key(aval.dtype) else tuple(aval.shape)


def constants(graph: Graph, array: Any, dtype: Any) -> Nodes:
    kind = kind_of(dtype)
    values = np.asarray(jax.random.key_data(array)) if is_key(dtype) else np.asarray(array, dtype)
    graph.spend(values.size)
    nodes = [graph.const(kind, value) for value in values.ravel().tolist()]
    return np.array(nodes, np.int64).reshape(values.shape)


class Table:
    """A large constant. Indexing reads it from memory, so its elements need not become nodes."""

    LEAST_SIZE = 1024

    def __init__(self, graph: Graph, values: NDArray[Any]) -> None:
        self._graph = graph
        self.values = values
        self.shape = values.shape
        self.size = values.size

    @cached_property
    def nodes(self) -> Nodes:
        return constants(self._graph, self.values, self.values.dtype)

    @cached_property
    def _block(self) -> int:
        return self._graph.table(as_words(self.values))

    def load(self, index: Scalar, offset: int) -> int:
        """The node of element `index + offset` of the flattened table."""
        kind = kind_of(self.values.dtype)
        if index.known is not None:
            return self._graph.const(kind, self.values.flat[index.known + offset])
        return self._graph.load(self._block, offset, index.node, kind)


def as_nodes(x: Nodes | Table) -> Nodes:
    return x.nodes if isinstance(x, Table) else x


def _without_repeats(arrays: Sequence[Nodes]) -> Sequence[Nodes]:
    """Cuts to length 1 each axis along which none of the arrays varies, as in a rolled loop."""
    for axis, length in enumerate(arrays[0].shape):
        first = (*[slice(None)] * axis, slice(1))
        if length > 1 and all(x.strides[axis] == 0 or (x == x[first]).all() for x in arrays):
            arrays = [x[first] for x in arrays]
    return arrays


@dataclass(frozen=True)
class Site:
    graph: Graph
    eqn: Any
    call: Callable[[Any, Sequence[Any]], list[Nodes]]  # lowers a nested jaxpr

    def __getitem__(self, parameter: str) -> Any:
        return self.eqn.params[parameter]

    @property
    def in_dtype(self) -> Any:
        return self.eqn.invars[0].aval.dtype

    @property
    def out(self) -> Any:
        """The shape and dtype of the first result."""
        return self.eqn.outvars[0].aval

    def constant(self, value: Any) -> Nodes:
        """Constants of the first result's dtype."""
        return constants(self.graph, value, self.out.dtype)

    def each(self, formula: Callable[..., Scalar], *arrays: Nodes) -> Nodes:
        """Apply `formula` element by element, with broadcasting."""
        graph, spread = self.graph, np.broadcast_arrays(*arrays)
        distinct = _without_repeats(spread) if spread[0].size > 4 else spread
        graph.spend(distinct[0].size)
        rows = zip(*(array.ravel().tolist() for array in distinct), strict=True)
        nodes = [formula(*[Scalar(graph, node) for node in row]).node for row in rows]
        result = np.array(nodes, np.int64).reshape(distinct[0].shape)
        return result if distinct is spread else np.broadcast_to(result, spread[0].shape).copy()

    def select(self, test: Nodes | Scalar, yes: Nodes, no: Nodes) -> Nodes:
        if isinstance(test, Scalar):
            if test.known is not None:
                return yes if test.known else no
            test = np.array(test.node)
        return self.each(Scalar.pick, test, yes, no)


Rule = Callable[..., Any]  # (site, *operands) -> Nodes, or a list of them
