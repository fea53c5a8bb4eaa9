"""Compiles a formula over scalars to a kernel, without importing JAX."""

from collections.abc import Callable, Sequence

from headrace.lanes import machine
from headrace.lanes.codegen.emit import emit
from headrace.lanes.codegen.schedule import schedule
from headrace.lanes.frames import Leaf
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.kernel import Kernel


def compile_formula(
    formula: Callable[[list[Scalar]], Sequence[Scalar]], input_count: int, target: machine.Target
) -> Kernel:
    """Compiles `formula`, which maps this many floats to some others."""
    graph = Graph()
    results = formula([Scalar(graph, graph.input("f")) for _ in range(input_count)])
    plan = schedule(graph, [scalar.node for scalar in results])
    module = emit(plan, target, tunable_count=0)
    inputs = (Leaf((input_count,), "float32"),)
    outputs = (Leaf((len(results),), "float32"),)
    code = machine.assemble(module.text, target)
    return Kernel(code, target.width, module.scratch_slots, plan.operations, inputs, outputs)
