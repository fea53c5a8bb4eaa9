"""A traced function: what identifies it, its reference on XLA, and its kernel."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from headrace.core.garbage import collector_paused
from headrace.lanes import machine
from headrace.lanes.emit import emit
from headrace.lanes.frames import Leaf
from headrace.lanes.kernel import Kernel
from headrace.lanes.lower import lower
from headrace.lanes.reference import Reference, raw
from headrace.lanes.rules.site import is_key, stored_shape
from headrace.lanes.schedule import schedule

# The flags that act after tracing; the others have already shaped the jaxpr.
_FLAGS = ("jax_enable_x64", "jax_threefry_partitionable", "jax_random_seed_offset")


def _leaves(avals: Sequence[Any]) -> tuple[Leaf, ...]:
    return tuple(
        Leaf(stored_shape(aval), "uint32" if is_key(aval.dtype) else aval.dtype.name)
        for aval in avals
    )


class Program:
    """`function` traced for one row. `examples` are pytrees of shapes and dtypes."""

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        # A new lambda gets past JAX's trace cache, which would not see changed globals.
        trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
        self.jaxpr, self.result = trace(*examples)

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
        smaller = copy.copy(self)
        jaxpr, used = dce_jaxpr(self.jaxpr.jaxpr, outputs, instantiate=inputs)
        smaller.jaxpr, wanted = ClosedJaxpr(jaxpr, self.jaxpr.consts), iter(outputs)
        smaller.result = jax.tree.map(lambda leaf: leaf if next(wanted) else None, self.result)
        return smaller, list(used)

    @property
    def output_names(self) -> list[str]:
        paths = jax.tree.leaves_with_path(self.result)
        return [jax.tree_util.keystr(path).lstrip(".") or "the result" for path, _ in paths]

    @property
    def digest(self) -> str:
        flags = [jax.__version__, *(getattr(jax.config, name, None) for name in _FLAGS)]
        return _hash(flags, _describe(self.jaxpr, {}))

    def compile(self, target: machine.Target, report: Callable[[str], None]) -> Kernel:
        report("lowering")
        with collector_paused():
            graph, outputs = lower(self.jaxpr)
            plan = schedule(graph, outputs)
        report("generating machine code")
        ir, scratch_slots = emit(graph, plan, target)
        code = machine.assemble(ir, target)
        sizes = (target.width, scratch_slots, plan.operations)
        return Kernel(code, *sizes, self.inputs, self.outputs)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.jaxpr, self.inputs)


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _describe(thing: Any, seen: dict[int, str]) -> Any:
    """All that decides what a jaxpr, or a parameter of one of its equations, computes."""
    if hasattr(thing, "eqns"):
        if id(thing) not in seen:
            seen[id(thing)] = _describe_jaxpr(thing, seen)
        return seen[id(thing)]
    if isinstance(thing, tuple | list):
        return [_describe(item, seen) for item in thing]
    if hasattr(thing, "__array__") and not isinstance(thing, type):
        array = np.asarray(raw(thing))
        return array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    # Functions are derivative rules, which a kernel never runs, and their text holds an address.
    is_function = hasattr(thing, "call_wrapped") or (
        callable(thing) and not isinstance(thing, type)
    )
    return None if is_function else repr(thing)


def _describe_jaxpr(closed: Any, seen: dict[int, str]) -> str:
    jaxpr = getattr(closed, "jaxpr", closed)
    numbers: dict[Any, int] = {}

    def name(var: Any) -> Any:
        aval = var.aval
        if isinstance(var, Literal):
            return _describe(var.val, seen), aval.dtype.name
        if var in numbers:
            return numbers[var]
        numbers[var] = len(numbers)
        return str(aval)

    parts = [_describe(getattr(closed, "consts", ()), seen)]
    parts += [list(map(name, variables)) for variables in (jaxpr.constvars, jaxpr.invars)]
    for eqn in jaxpr.eqns:
        params = [(key, _describe(value, seen)) for key, value in sorted(eqn.params.items())]
        parts.append((eqn.primitive.name, params, list(map(name, [*eqn.invars, *eqn.outvars]))))
    return _hash(parts, list(map(name, jaxpr.outvars)))
