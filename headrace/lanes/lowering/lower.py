"""Lowers a jaxpr to the scalar IR, by running each equation's rule on arrays of nodes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import UnsupportedOperation
from headrace.lanes import jaxprs
from headrace.lanes.ir.arithmetic import NARROW, DType, kind_of, wrap
from headrace.lanes.ir.graph import Graph, TooLarge
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import Aval, Eqn, Jaxpr, is_key, stored_shape
from headrace.lanes.lowering import diagnostics
from headrace.lanes.lowering.inlining import Constant, Equation, FlatJaxpr, inline
from headrace.lanes.lowering.rolling import Axis, LoopFinder, RolledLoop
from headrace.lanes.rules import RULES
from headrace.lanes.rules.arrays import read_slice, stack_slices
from headrace.lanes.rules.context import (
    CholeskyHistory,
    Context,
    Nodes,
    Table,
    Value,
    as_nodes,
    constant_nodes,
)
from headrace.lanes.thresholds import Thresholds
from headrace.lanes.tunables import Tunables

_INDEXING = ("gather", "dynamic_slice")  # their rules take a table as the first operand
_CONTROL = ("cond", "scan", "while")  # their rules pass tables on to their bodies


class _Refused(Exception):
    """Carries an error that is already worded past the enclosing equations' handlers."""


def lower(jaxpr: Jaxpr, tunables: Tunables, thresholds: Thresholds) -> tuple[Graph, list[int]]:
    """Returns a jaxpr's graph, and the node of each element of its results, in order."""
    graph = Graph(thresholds)
    inputs = []
    for var in jaxpr.invars:
        shape = stored_shape(var.aval)
        kind = kind_of(var.aval.dtype)
        nodes = [graph.input(kind) for _ in range(math.prod(shape))]
        inputs.append(np.array(nodes, np.int64).reshape(shape))
    try:
        with np.errstate(all="ignore"):  # folding may overflow or make a NaN, as running would
            results = _ProgramLowering(graph, tunables).lower_jaxpr(jaxpr, inputs)
    except _Refused as refused:
        raise refused.args[0] from None
    return graph, [node for result in results for node in result.ravel().tolist()]


class _ProgramLowering:
    """Applies rules, and holds the state that all the jaxprs of one program share."""

    def __init__(self, graph: Graph, tunables: Tunables) -> None:
        self.graph = graph
        self._tunables = tunables
        self._cholesky = CholeskyHistory()
        # By a jaxpr's id. Holding the jaxpr keeps its id from being reused.
        self._inlined: dict[int, tuple[Jaxpr, FlatJaxpr]] = {}
        # For error messages:
        self._call_stack: list[Eqn] = []
        self._costs: list[tuple[diagnostics.CallStack, float]] = []
        self._total_cost = 0.0

    def lower_jaxpr(self, jaxpr: Jaxpr, operands: Sequence[Value]) -> list[Nodes]:
        if id(jaxpr) not in self._inlined:
            self._inlined[id(jaxpr)] = jaxpr, inline(jaxpr, self._tunables)
        _, flat = self._inlined[id(jaxpr)]
        return _CallLowering(self, flat, operands).results()

    def apply(self, equation: Equation, read_operand: Callable[[int], Value]) -> list[Value]:
        """Runs an equation's rule. It reads the operands here, since that too can be refused."""
        depth = len(self._call_stack)
        self._call_stack += [*equation.callers, equation.eqn]
        try:
            operands = [read_operand(position) for position in range(len(equation.inputs))]
            results = self._run_rule(equation.eqn, operands)
        except TooLarge as error:
            self._record_cost()
            raise _Refused(diagnostics.too_large(self._costs, str(error))) from None
        except UnsupportedOperation as error:
            raise _Refused(diagnostics.unsupported(self._call_stack, str(error))) from None
        self._record_cost()
        del self._call_stack[depth:]
        return results

    def _record_cost(self) -> None:
        """Charges the current equation with the share of the size limits that it has used."""
        graph = self.graph
        total = (
            graph.operation_count / graph.thresholds.max_nodes
            + graph.elements_visited / graph.thresholds.max_elements
        )
        self._costs.append((tuple(self._call_stack), total - self._total_cost))
        self._total_cost = total

    def _run_rule(self, eqn: Eqn, operands: list[Value]) -> list[Value]:
        name = eqn.primitive.name
        rule = RULES.get(name)
        if rule is None:
            raise UnsupportedOperation("this primitive")
        for var in eqn.outvars:
            kind_of(var.aval.dtype)  # raises for a dtype that lanes cannot hold
        if name not in _CONTROL and any(isinstance(x, Table) for x in operands):
            if all(map(self.is_constant, operands)) and not _has_keys(eqn):
                return self._fold_in_jax(eqn, operands)
            tables = 1 if name in _INDEXING else 0
            operands = [*operands[:tables], *map(as_nodes, operands[tables:])]
        for var in eqn.outvars:
            self.graph.charge(1 + math.prod(var.aval.shape) // 16)  # moving node numbers is cheap
        ctx = Context(self.graph, eqn, self.lower_jaxpr, self._cholesky)
        returned = rule(ctx, *operands)
        arrays = returned if isinstance(returned, list) else [returned]
        results: list[Value] = []
        for var, array in zip(eqn.outvars, arrays, strict=True):
            nodes = np.asarray(array)
            if var.aval.dtype.name in NARROW:
                nodes = ctx.map(partial(wrap, var.aval.dtype), nodes)
            results.append(nodes)
        return results

    def is_constant(self, x: Value) -> bool:
        return isinstance(x, Table) or all(map(self.graph.constants.__contains__, x.flat))

    def _fold_in_jax(self, eqn: Eqn, operands: list[Value]) -> list[Value]:
        """Folds an equation on tables as whole arrays. Node by node it would take too long."""

        def as_array(x: Value, dtype: DType) -> NDArray[Any]:
            if isinstance(x, Table):
                return x.values
            values = [self.graph.constants[node] for node in x.ravel().tolist()]
            return np.array(values).astype(dtype).reshape(x.shape)

        arrays = [as_array(x, var.aval.dtype) for x, var in zip(operands, eqn.invars, strict=True)]
        with jax.default_device(jax.devices("cpu")[0]):
            results = jaxprs.evaluate(eqn, arrays)
        return [self.lower_constant(Constant(x, None), x) for x in results]

    def lower_constant(self, constant: Constant, aval: Aval) -> Value:
        """Makes a table of a large constant, and otherwise folded or tunable nodes."""
        graph = self.graph
        kind = kind_of(aval.dtype)
        if aval.size >= graph.thresholds.min_table_size and not is_key(aval.dtype):
            return Table(graph, np.asarray(constant.value, aval.dtype))
        if constant.number_indices is None:
            return constant_nodes(graph, constant.value, aval.dtype)
        zero = graph.const(kind, 0)
        nodes = [zero if n is None else graph.number(kind, n) for n in constant.number_indices]
        return np.array(nodes, np.int64).reshape(aval.shape)


def _has_keys(eqn: Eqn) -> bool:
    return any(is_key(var.aval.dtype) for var in (*eqn.invars, *eqn.outvars))


class _CallLowering:
    """Lowers one call of one jaxpr, and rolls its repeated work into loops.

    Inside a rolled loop an array keeps its whole shape, with the current trip's slice repeated
    along the loop's axis. So the rules need to know nothing of rolling.
    """

    def __init__(
        self, program: _ProgramLowering, flat: FlatJaxpr, operands: Sequence[Value]
    ) -> None:
        self._program = program
        self._graph = program.graph
        self._flat = flat
        self._lowered: dict[int, Value] = dict(zip(flat.inputs, operands, strict=True))
        # The operands that a rolled loop slices, by an equation's id and an operand's position.
        self._sliced: dict[tuple[int, int], Nodes] = {}
        constant = {value for value, x in self._lowered.items() if program.is_constant(x)}
        constant |= {value for value, x in flat.constants.items() if x.number_indices is None}
        self._finder = LoopFinder(flat, constant, self._graph.thresholds)

    def results(self) -> list[Nodes]:
        self._lower_all(self._flat.equations, frozenset(), 1)
        return [as_nodes(self._value(value)) for value in self._flat.outputs]

    def _value(self, value: int) -> Value:
        if value not in self._lowered:
            constant = self._flat.constants[value]
            self._lowered[value] = self._program.lower_constant(constant, self._flat.avals[value])
        return self._lowered[value]

    def _operand(self, equation: Equation, position: int) -> Value:
        sliced = self._sliced.get((id(equation), position))
        return self._value(equation.inputs[position]) if sliced is None else sliced

    def _lower_all(self, equations: list[Equation], rolled: frozenset[Axis], share: float) -> None:
        """`LoopFinder.plan` describes `rolled` and `share`."""
        for item in self._finder.plan(equations, rolled, share):
            if isinstance(item, RolledLoop):
                self._lower_loop(item, rolled, share)
            else:
                results = self._program.apply(item, partial(self._operand, item))
                self._lowered.update(zip(item.outputs, results, strict=True))

    def _lower_loop(self, loop: RolledLoop, rolled: frozenset[Axis], share: float) -> None:
        graph = self._graph
        equations = [equation for equation, _ in loop.members]
        # The arrays from before the loop that it slices: for each use, and then each only once.
        uses = {
            (id(equation), position): (self._operand(equation, position), axis)
            for equation, parallel in loop.members
            for position, axis in enumerate(parallel.inputs)
            if axis is not None and equation.inputs[position] not in loop.defined
        }
        arrays = {(id(x), axis): np.moveaxis(as_nodes(x), axis, 0) for x, axis in uses.values()}
        inner_rolled = rolled.union(loop.defined.items())
        may_unroll = loop.cost < graph.thresholds.max_sparse_cost
        if may_unroll and any(map(self._has_sparsity, arrays.values())):
            self._lower_all(equations, inner_rolled, share)
            return
        with graph.loop(loop.trips):
            counter = Scalar(graph, graph.counter())
            slices = {}
            for (array_id, axis), x in arrays.items():
                repeated = np.broadcast_to(read_slice(x, counter), x.shape)
                slices[array_id, axis] = np.moveaxis(repeated, 0, axis)
            self._sliced |= {use: slices[id(x), axis] for use, (x, axis) in uses.items()}
            self._lower_all(equations, inner_rolled, share / loop.trips)
        for value in loop.live_out:
            axis = loop.defined[value]
            one_trip = np.moveaxis(as_nodes(self._lowered[value]), axis, 0)[0, ...]
            self._lowered[value] = np.moveaxis(stack_slices(graph, one_trip, counter), 0, axis)

    def _has_sparsity(self, x: Nodes) -> bool:
        """Whether a constant is zero in only some slices, which a loop could not fold away."""
        constants = self._graph.constants
        for column in x.reshape(len(x), -1).T.tolist():
            if all(map(constants.__contains__, column)):
                zeros = sum(constants[node] == 0 for node in column)
                if 0 < zeros < len(column):
                    return True
        return False
