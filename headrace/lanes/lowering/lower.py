"""From a jaxpr to a graph of scalar nodes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.ir.graph import MAX_NODES, MAX_WORK, Graph, TooLarge
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.lowering import diagnostics
from headrace.lanes.lowering.inlining import Constant, Equation, Flat, inline
from headrace.lanes.lowering.rolling import Axis, Roller, Run
from headrace.lanes.rules import RULES
from headrace.lanes.rules.arrays import read_slice, stack_slices
from headrace.lanes.rules.context import (
    NARROW,
    Nodes,
    Site,
    Table,
    as_nodes,
    constants,
    is_key,
    kind_of,
    stored_shape,
)
from headrace.lanes.rules.elementwise import wrap
from headrace.lanes.tunables import Tunables

Value = Nodes | Table

_INDEXING = ("gather", "dynamic_slice")  # their rules take a table as the first operand
_CONTROL = ("cond", "scan", "while")  # theirs pass tables on
_MOST_SPARSE_COST = 400_000  # a run that is larger than this is a loop, whatever zeros it has


class _Refused(Exception):
    """Carries a finished refusal out through the rules that it was raised inside."""


def lower(jaxpr: Any, tunables: Tunables) -> tuple[Graph, list[int]]:
    """The graph of a closed jaxpr, and the node of each element of its results, in order."""
    graph = Graph()
    inputs = []
    for var in jaxpr.jaxpr.invars:
        shape, kind = stored_shape(var.aval), kind_of(var.aval.dtype)
        nodes = [graph.input(kind) for _ in range(math.prod(shape))]
        inputs.append(np.array(nodes, np.int64).reshape(shape))
    try:
        with np.errstate(all="ignore"):  # folding may overflow or make a NaN, as running would
            results = _Lowering(graph, tunables).call(jaxpr, inputs)
    except _Refused as refused:
        raise refused.args[0] from None
    return graph, [node for result in results for node in result.ravel().tolist()]


class _Lowering:
    """What is shared by all the jaxprs of one program."""

    def __init__(self, graph: Graph, tunables: Tunables) -> None:
        self.graph = graph
        self._tunables = tunables
        self._inlined: dict[int, tuple[Any, Flat]] = {}  # holds each jaxpr, so that its id lasts
        self._open: list[Any] = []  # the calls and loops round the equation in hand, and itself
        self._costs: list[tuple[diagnostics.Calls, float]] = []
        self._spent = 0.0

    def call(self, jaxpr: Any, operands: Sequence[Value]) -> list[Nodes]:
        if id(jaxpr) not in self._inlined:
            self._inlined[id(jaxpr)] = jaxpr, inline(jaxpr, self._tunables)
        return _Body(self, self._inlined[id(jaxpr)][1], operands).results()

    def apply(self, equation: Equation, operands: Sequence[Callable[[], Value]]) -> list[Value]:
        """Runs an equation's rule. Each operand is a function, since reading one can be refused."""
        depth = len(self._open)
        self._open += [*equation.callers, equation.eqn]
        try:
            results = self._apply(equation.eqn, [operand() for operand in operands])
        except TooLarge as error:
            self._note_cost()
            raise _Refused(diagnostics.too_large(self._costs, str(error))) from None
        except UnsupportedOperation as error:
            raise _Refused(diagnostics.unsupported(self._open, str(error))) from None
        self._note_cost()
        del self._open[depth:]
        return results

    def _note_cost(self) -> None:
        graph = self.graph
        spent = (len(graph.ops) - len(graph.values)) / MAX_NODES + graph.work / MAX_WORK
        self._costs.append((tuple(self._open), spent - self._spent))
        self._spent = spent

    def _apply(self, eqn: Any, operands: list[Value]) -> list[Value]:
        graph, name = self.graph, eqn.primitive.name
        rule = RULES.get(name)
        if rule is None:
            raise UnsupportedOperation("this primitive")
        for var in eqn.outvars:
            kind_of(var.aval.dtype)
        if name not in _CONTROL and any(isinstance(x, Table) for x in operands):
            if all(map(self.is_constant, operands)) and not _has_keys(eqn):
                return self._evaluate(eqn, operands)
            kept = 1 if name in _INDEXING else 0
            operands = [*operands[:kept], *map(as_nodes, operands[kept:])]
        for var in eqn.outvars:
            graph.spend(1 + math.prod(var.aval.shape) // 16)  # moving numbers is cheap
        site = Site(graph, eqn, self.call)
        results = rule(site, *operands)
        results = results if isinstance(results, list) else [results]
        return [
            site.each(partial(wrap, var.aval.dtype), x) if var.aval.dtype.name in NARROW else x
            for var, x in zip(eqn.outvars, map(np.asarray, results), strict=True)
        ]

    def is_constant(self, x: Value) -> bool:
        return isinstance(x, Table) or all(map(self.graph.values.__contains__, x.flat))

    def _evaluate(self, eqn: Any, operands: list[Value]) -> list[Value]:
        """Folds an equation on tables whole, which node by node would take too long."""

        def array(x: Value, dtype: Any) -> Any:
            if isinstance(x, Table):
                return x.values
            values = [self.graph.values[node] for node in x.ravel().tolist()]
            return np.array(values).astype(dtype).reshape(x.shape)

        arrays = [array(x, var.aval.dtype) for x, var in zip(operands, eqn.invars, strict=True)]
        with jax.default_device(jax.devices("cpu")[0]), eqn.ctx.manager:
            results = eqn.primitive.bind(*arrays, **eqn.primitive.get_bind_params(eqn.params))
        results = results if eqn.primitive.multiple_results else [results]
        return [self.constant(Constant(x, None), x) for x in results]

    def constant(self, constant: Constant, aval: Any) -> Value:
        graph, kind = self.graph, kind_of(aval.dtype)
        if aval.size >= Table.LEAST_SIZE and not is_key(aval.dtype):
            return Table(graph, np.asarray(constant.value, aval.dtype))
        if constant.number_places is None:
            return constants(graph, constant.value, aval.dtype)
        zero = graph.const(kind, 0)
        nodes = [zero if n is None else graph.number(kind, n) for n in constant.number_places]
        return np.array(nodes, np.int64).reshape(aval.shape)


def _has_keys(eqn: Any) -> bool:
    return any(is_key(var.aval.dtype) for var in (*eqn.invars, *eqn.outvars))


class _Body:
    """One call of one jaxpr.

    Inside a rolled loop an array keeps its whole shape, with the present trip's slice repeated
    along the loop's axis. So the rules need know nothing of rolling.
    """

    def __init__(self, lowering: _Lowering, flat: Flat, operands: Sequence[Value]) -> None:
        self._lowering = lowering
        self._graph = lowering.graph
        self._flat = flat
        self._known: dict[int, Value] = dict(zip(flat.inputs, operands, strict=True))
        self._sliced: dict[
            tuple[int, int], Nodes
        ] = {}  # by an equation's id and an operand's place
        fixed = {value for value, x in self._known.items() if lowering.is_constant(x)}
        fixed |= {value for value, x in flat.constants.items() if x.number_places is None}
        self._roller = Roller(flat, fixed)

    def results(self) -> list[Nodes]:
        self._lower(self._flat.equations, frozenset(), 1)
        return [as_nodes(self._value(value)) for value in self._flat.outputs]

    def _value(self, value: int) -> Value:
        if value not in self._known:
            flat = self._flat
            self._known[value] = self._lowering.constant(flat.constants[value], flat.avals[value])
        return self._known[value]

    def _operand(self, equation: Equation, place: int) -> Value:
        sliced = self._sliced.get((id(equation), place))
        return self._value(equation.inputs[place]) if sliced is None else sliced

    def _lower(self, equations: list[Equation], rolled: frozenset[Axis], share: float) -> None:
        for item in self._roller.plan(equations, rolled, share):
            if isinstance(item, Run):
                self._roll(item, rolled, share)
            else:
                self._lower_one(item)

    def _lower_one(self, equation: Equation) -> None:
        operands = [partial(self._operand, equation, n) for n in range(len(equation.inputs))]
        results = self._lowering.apply(equation, operands)
        self._known.update(zip(equation.outputs, results, strict=True))

    def _roll(self, run: Run, rolled: frozenset[Axis], share: float) -> None:
        graph = self._graph
        equations = [equation for equation, _ in run.members]
        wholes = {
            (id(equation), place): (self._operand(equation, place), axis)
            for equation, parallel in run.members
            for place, axis in enumerate(parallel.inputs)
            if axis is not None and equation.inputs[place] not in run.made
        }
        distinct = {(id(x), axis): np.moveaxis(as_nodes(x), axis, 0) for x, axis in wholes.values()}
        inner = rolled.union(run.made.items())
        if run.cost < _MOST_SPARSE_COST and any(map(self._has_sparsity, distinct.values())):
            self._lower(equations, inner, share)
            return
        with graph.loop(run.trips):
            counter = Scalar(graph, graph.counter())
            slices = {
                key: np.moveaxis(np.broadcast_to(read_slice(x, counter), x.shape), 0, key[1])
                for key, x in distinct.items()
            }
            self._sliced |= {use: slices[id(x), axis] for use, (x, axis) in wholes.items()}
            self._lower(equations, inner, share / run.trips)
        for value in run.results:
            axis = run.made[value]
            one_trip = np.moveaxis(as_nodes(self._known[value]), axis, 0)[0, ...]
            self._known[value] = np.moveaxis(stack_slices(graph, one_trip, counter), 0, axis)

    def _has_sparsity(self, x: Nodes) -> bool:
        """Whether a constant is zero in some slices only. A loop would lose the work that saves."""
        values = self._graph.values
        for column in x.reshape(len(x), -1).T.tolist():
            if all(map(values.__contains__, column)):
                zeros = sum(values[node] == 0 for node in column)
                if 0 < zeros < len(column):
                    return True
        return False
