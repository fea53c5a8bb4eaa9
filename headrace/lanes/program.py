"""The compiler's driver: traces a function, and takes it through the passes to a kernel."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from headrace.lanes import machine
from headrace.lanes.codegen.emit import emit
from headrace.lanes.codegen.listing import listing
from headrace.lanes.codegen.schedule import Schedule, schedule
from headrace.lanes.digest import Views, hash_jaxpr, with_jax_config
from headrace.lanes.frames import Leaf
from headrace.lanes.jaxprs import Aval, stored_dtype, stored_shape
from headrace.lanes.kernel import Kernel
from headrace.lanes.lowering.lower import lower
from headrace.lanes.reference import Reference
from headrace.lanes.thresholds import DEFAULT_THRESHOLDS, Thresholds
from headrace.lanes.tunables import Tunables
from headrace.system.gc import gc_paused

_NOISE_SLOTS = 251  # the products of a noisy kernel share this many random errors


def _leaves(avals: Sequence[Aval]) -> tuple[Leaf, ...]:
    return tuple(Leaf(stored_shape(aval), stored_dtype(aval).name) for aval in avals)


class Program:
    """A function traced for one row of a batch, which can be compiled, hashed or run on XLA.

    `examples` are the function's arguments, as pytrees of arrays or of shapes and dtypes.
    `folded` holds the paths of libraries whose constants are folded into the code, and the
    function's other constants are then tunable. With None, every constant is folded.
    """

    jaxpr: Any  # JAX's own class, which the passes read as a `jaxprs.Jaxpr`
    _last_schedule: Schedule | None = None  # kept by `compile`, for `noisy_kernel` to reuse

    def __init__(
        self,
        function: Callable[..., Any],
        *examples: Any,
        folded: tuple[str, ...] | None = None,
        thresholds: Thresholds = DEFAULT_THRESHOLDS,
    ) -> None:
        # A new lambda gets past JAX's trace cache, which would not see changed globals.
        trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        self.jaxpr, self.result = trace(*examples)  # `result` is a pytree of shapes and dtypes
        self.thresholds = thresholds
        self._folded = folded

    def _copy(self) -> "Program":
        """A copy without the cached properties, so that its attributes may be changed."""
        other = object.__new__(Program)
        other.jaxpr = self.jaxpr
        other.result = self.result
        other.thresholds = self.thresholds
        other._folded = self._folded
        return other

    def with_thresholds(self, thresholds: Thresholds) -> "Program":
        """The same trace, to be compiled with other thresholds."""
        other = self._copy()
        other.thresholds = thresholds
        return other

    def keeping(self, inputs: list[bool], outputs: list[bool]) -> tuple["Program", list[bool]]:
        """Drops the outputs that are not marked, and the code and unmarked inputs left dead.

        Returns the smaller program, and which of the inputs it still has.
        """
        smaller = self._copy()
        smaller.jaxpr, used = dce_jaxpr(self.jaxpr, outputs, instantiate=inputs)
        is_kept = iter(outputs)
        smaller.result = jax.tree.map(lambda leaf: leaf if next(is_kept) else None, self.result)
        return smaller, list(used)

    @property
    def inputs(self) -> tuple[Leaf, ...]:
        return _leaves(self.jaxpr.in_avals)

    @property
    def outputs(self) -> tuple[Leaf, ...]:
        return _leaves(self.jaxpr.out_avals)

    @property
    def output_names(self) -> list[str]:
        """Each output's path in the result, for messages."""
        paths = jax.tree.leaves_with_path(self.result)
        return [jax.tree_util.keystr(path).lstrip(".") or "the result" for path, _ in paths]

    def __call__(self, *args: Any) -> Any:
        """Evaluates the trace in JAX, without running the function's Python again."""
        results = jaxpr_as_fun(self.jaxpr)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.result), results)

    @cached_property
    def tunables(self) -> Tunables:
        return Tunables(self.jaxpr, self._folded, self.thresholds.min_table_size)

    @cached_property
    def _hashes(self) -> Views[str]:
        with gc_paused():
            return hash_jaxpr(self.jaxpr, self.tunables)

    @property
    def digest(self) -> str:
        """Identifies what the program computes. Run folders store it."""
        return with_jax_config(self._hashes.exact)

    @property
    def code_digest(self) -> str:
        """Identifies its machine code, which does not depend on the tunable numbers' values."""
        return with_jax_config(self._hashes.code)

    def compile(
        self, target: machine.Target, report: Callable[[str], None] = lambda phase: None
    ) -> Kernel:
        """Compiles the program, and calls `report` with the name of each phase as it starts.

        Raises `UnsupportedOperation` if the program is too large or has a primitive with no rule.
        """
        with gc_paused():
            report("lowering")
            self._last_schedule = self._schedule()
        report("generating machine code")
        return self._generate(self._last_schedule, target, noise_slots=0)

    def forget_graph(self) -> None:
        """Frees the scalar IR that `compile` kept for the check."""
        self._last_schedule = None

    def scalar_ir(self) -> str:
        """For debugging: the simplified and scheduled scalar IR, as text."""
        return listing(self._schedule())

    def llvm_ir(self, target: machine.Target | None = None) -> str:
        """For debugging: the LLVM IR that `compile` assembles, by default for this machine."""
        return emit(
            self._schedule(), target or machine.native_target(), len(self.tunables.numbers)
        ).text

    def _schedule(self) -> Schedule:
        return schedule(*lower(self.jaxpr, self.tunables, self.thresholds))

    def _generate(self, plan: Schedule, target: machine.Target, noise_slots: int) -> Kernel:
        numbers = self.tunables.numbers
        with gc_paused():
            module = emit(plan, target, len(numbers), noise_slots)
        noise = (Leaf((noise_slots,), "float32"),) if noise_slots else ()
        return Kernel(
            code=machine.assemble(module.text, target),
            width=target.width,
            scratch_slots=module.scratch_slots,
            operations=plan.operations,
            inputs=self.inputs + noise,
            outputs=self.outputs,
            numbers=numbers.tobytes(),
        )

    @cached_property
    def noisy_kernel(self) -> Kernel:
        """A kernel for the check, whose extra last input gives each product a rounding error."""
        with gc_paused():
            plan = self._last_schedule or self._schedule()
        return self._generate(plan, machine.native_target(), _NOISE_SLOTS)

    @cached_property
    def reference(self) -> Reference:
        """The program compiled by XLA."""
        return Reference(self.jaxpr, self.inputs)

    @cached_property
    def reference_with_unit_factors(self) -> Reference:
        """The same, with 1 in place of each tunable factor of 0."""
        if not self.tunables.zero_factors:
            return self.reference
        return Reference(self.tunables.with_unit_factors(), self.inputs)
