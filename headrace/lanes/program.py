"""A traced function: what identifies it, its reference on XLA, and its kernel."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from headrace.lanes import machine
from headrace.lanes.codegen.emit import emit
from headrace.lanes.codegen.schedule import Schedule, schedule
from headrace.lanes.digest import digest
from headrace.lanes.frames import Leaf
from headrace.lanes.ir.graph import Graph
from headrace.lanes.kernel import Kernel
from headrace.lanes.lowering.lower import lower
from headrace.lanes.reference import Reference
from headrace.lanes.rules.context import is_key, stored_shape
from headrace.lanes.tunables import Tunables
from headrace.system.gc import gc_paused

_NOISE_SLOTS = 251


def _leaves(avals: Sequence[Any]) -> tuple[Leaf, ...]:
    return tuple(
        Leaf(stored_shape(aval), "uint32" if is_key(aval.dtype) else aval.dtype.name)
        for aval in avals
    )


class Program:
    """`function` traced for one row. `examples` are pytrees of shapes and dtypes.

    With `folded`, the paths of some libraries, numbers that reach none of their code are tunable.
    """

    _scheduled: tuple[Graph, Schedule] | None = None  # kept from a build for its check

    def __init__(
        self, function: Callable[..., Any], *examples: Any, folded: tuple[str, ...] | None = None
    ) -> None:
        # A new lambda gets past JAX's trace cache, which would not see changed globals.
        trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        self.jaxpr, self.result = trace(*examples)
        self._folded = folded

    def _with_jaxpr(self, jaxpr: ClosedJaxpr) -> "Program":
        other = object.__new__(Program)  # a copy would keep what was cached of the old jaxpr
        other.jaxpr, other.result, other._folded = jaxpr, self.result, self._folded
        return other

    @property
    def inputs(self) -> tuple[Leaf, ...]:
        return _leaves(self.jaxpr.in_avals)

    @property
    def outputs(self) -> tuple[Leaf, ...]:
        return _leaves(self.jaxpr.out_avals)

    def __call__(self, *args: Any) -> Any:
        """The function in JAX again, without running its Python."""
        results = jaxpr_as_fun(self.jaxpr)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.result), results)

    def keeping(self, inputs: list[bool], outputs: list[bool]) -> tuple["Program", list[bool]]:
        """Only these outputs; and the inputs left: those given, and any that they need."""
        jaxpr, used = dce_jaxpr(self.jaxpr.jaxpr, outputs, instantiate=inputs)
        smaller = self._with_jaxpr(ClosedJaxpr(jaxpr, self.jaxpr.consts))
        wanted = iter(outputs)
        smaller.result = jax.tree.map(lambda leaf: leaf if next(wanted) else None, self.result)
        return smaller, list(used)

    @property
    def output_names(self) -> list[str]:
        paths = jax.tree.leaves_with_path(self.result)
        return [jax.tree_util.keystr(path).lstrip(".") or "the result" for path, _ in paths]

    @cached_property
    def tunables(self) -> Tunables:
        return Tunables(self.jaxpr, self._folded)

    @property
    def digest(self) -> str:
        """Identifies what it computes. Stored runs hold this, so its recipe must stay."""
        return digest(self.jaxpr)

    @property
    def code_digest(self) -> str:
        """Identifies its machine code, which is the same whatever the tunable numbers are."""
        return digest(self.jaxpr, left_out=self.tunables)

    def compile(
        self, target: machine.Target, report: Callable[[str], None], noise_slots: int = 0
    ) -> Kernel:
        """With `noise_slots`, a last input holds that many relative errors for its products."""
        numbers = self.tunables.numbers
        with gc_paused():
            if not (noise_slots and self._scheduled):
                report("lowering")
                graph, outputs = lower(self.jaxpr, self.tunables)
                self._scheduled = graph, schedule(graph, outputs)
            graph, plan = self._scheduled
            report("generating machine code")
            ir, scratch_slots = emit(graph, plan, target, len(numbers), noise_slots)
        noise = (Leaf((noise_slots,), "float32"),) if noise_slots else ()
        return Kernel(
            code=machine.assemble(ir, target),
            width=target.width,
            scratch_slots=scratch_slots,
            operations=plan.operations,
            inputs=self.inputs + noise,
            outputs=self.outputs,
            numbers=numbers.tobytes(),
        )

    def forget_graph(self) -> None:
        """Frees what `compile` kept for the check."""
        self._scheduled = None

    @cached_property
    def noisy_kernel(self) -> Kernel:
        """For the check: its last input sets a random rounding error for each product."""
        return self.compile(machine.host(), lambda phase: None, _NOISE_SLOTS)

    @cached_property
    def reference_with_unit_factors(self) -> Reference:
        if not self.tunables.zero_factors:
            return self.reference
        return Reference(self.tunables.with_unit_factors(), self.inputs)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.jaxpr, self.inputs)
