"""Compiles a short NumPy formula to a kernel, without importing JAX."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from headrace.lanes import machine
from headrace.lanes.codegen.emit import emit
from headrace.lanes.codegen.schedule import schedule
from headrace.lanes.frames import Leaf
from headrace.lanes.ir import exponential
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.kernel import Kernel

_NAMESPACE = SimpleNamespace(
    exp=np.frompyfunc(exponential.exp, 1, 1),
    log=np.frompyfunc(exponential.log, 1, 1),
    tanh=np.frompyfunc(exponential.tanh, 1, 1),
)


class _Tracer(np.ndarray):
    """An object array of `Scalar`s, on which NumPy's own operations build the graph."""

    def __array_namespace__(self, **_: object) -> Any:
        return _NAMESPACE

    def __pow__(self, power: int) -> Any:  # type: ignore[override]
        return reduce(operator.mul, [self] * power)

    def clip(self, low: float, high: float) -> Any:  # type: ignore[override]
        return np.frompyfunc(lambda x: x.clip(low, high), 1, 1)(self)


def compile_formula(
    formula: Callable[..., Sequence[Any]], shapes: Sequence[tuple[int, ...]], target: machine.Target
) -> Kernel:
    """Compiles `formula`, which takes float arrays of these shapes and returns a list of arrays.

    It may use arithmetic, positive whole powers, `sum`, `clip`, and the `exp`, `log` and `tanh` of
    its arrays' `__array_namespace__()`.
    """
    graph = Graph()

    def new_input(shape: tuple[int, ...]) -> _Tracer:
        scalars = [Scalar(graph, graph.input("f")) for _ in range(math.prod(shape))]
        return np.array(scalars, object).reshape(shape).view(_Tracer)

    results = formula(*map(new_input, shapes))
    plan = schedule(graph, [scalar.node for result in results for scalar in result.flat])
    module = emit(plan, target, tunable_count=0)
    inputs = tuple(Leaf(shape, "float32") for shape in shapes)
    outputs = tuple(Leaf(result.shape, "float32") for result in results)
    code = machine.assemble(module.text, target)
    return Kernel(code, target.width, module.scratch_slots, plan.operations, inputs, outputs)
