"""Activations and their derivatives, compiled by the lane compiler."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from headrace.fused.products import address_of
from headrace.lanes import machine
from headrace.lanes.kernel import Kernel
from headrace.lanes.program import Program

# Exact to a rounding of 1, and not of a tiny output, which saves a polynomial.
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "tanh": lambda x: 1 - 2 / (jnp.exp(2 * x) + 1),
    "elu": lambda x: jnp.where(x > 0, x, jnp.exp(x) - 1),
}
# Each derivative in terms of the activation's output, which is all that a forward pass keeps.
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda y: jnp.where(y > 0, 1.0, 0.0),
    "tanh": lambda y: 1 - y * y,
    "elu": lambda y: jnp.where(y > 0, 1.0, y + 1),
}
_VECTORS = 4  # in a kernel's step, so that their chains of operations overlap


class Elementwise(NamedTuple):
    """A function of one number, as a kernel."""

    kernel: Kernel

    def call(self, source: str, target: str, count: int) -> str:
        """The LLVM instruction that maps `count` numbers. It needs a `%scratch` of the kernel's."""
        groups = count // (_VECTORS * self.kernel.width)
        pointers = f"ptr {source}, ptr {target}, ptr null, ptr %scratch"
        sizes = f"i64 {groups}, i64 {_VECTORS}, i64 {_VECTORS}"
        return f"call void {address_of(self.kernel.function)}({pointers}, {sizes})"


@cache
def activation(name: str) -> Elementwise:
    return _compiled(_ACTIVATIONS[name])


@cache
def slope(name: str) -> Elementwise:
    return _compiled(_SLOPES[name])


def _compiled(function: Callable[[Array], Array]) -> Elementwise:
    with jax.enable_x64(False), jax.core.eval_context():
        program = Program(function, jax.ShapeDtypeStruct((_VECTORS,), jnp.float32))
        return Elementwise(program.compile(machine.native_target()))
