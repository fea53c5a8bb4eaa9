"""An MLP as a JAX function whose forward and backward passes are our own machine code."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from headrace.fused import custom_call, passes, threads
from headrace.fused.passes import BLOCK_ROWS, Shape
from headrace.lanes import machine

Operation = Callable[..., Sequence[Array]]


class FusedMlp:
    """Implements `MlpRunner`. It can be differentiated once, in reverse mode."""

    def __init__(self, thread_count: int) -> None:
        """Raises `UnsupportedOperation` on a CPU that we cannot compile for."""
        _ = machine.native_target().architecture
        threads.pool().grow(thread_count - 1)

    def __call__(
        self, x: Array, kernels: Sequence[Array], biases: Sequence[Array], activation: str
    ) -> Array:
        """Zeros pad the batch to whole blocks, and each layer to whole vectors."""
        rows, input_width = x.shape
        widths = (input_width, *(_whole_vectors(len(bias)) for bias in biases))
        shape = Shape(rows + -rows % BLOCK_ROWS, widths, activation)
        y = _mlp(
            shape,
            _padded(x, shape.rows, input_width),
            [_padded(kernel, *widths[n : n + 2]) for n, kernel in enumerate(kernels)],
            [_padded(bias, widths[n + 1]) for n, bias in enumerate(biases)],
        )
        # Without the barrier XLA fuses the loss's gradient into a pad, and does not vectorise it.
        return jax.lax.optimization_barrier(y[:rows, : len(biases[-1])])


def _whole_vectors(count: int) -> int:
    return count + -count % machine.native_target().width


def _padded(x: Array, *shape: int) -> Array:
    padding = [(0, new - old) for old, new in zip(x.shape, shape, strict=True)]
    return jnp.pad(x.astype(jnp.float32), padding)


@cache
def _operation(generate: Callable[..., passes.Pass], shape: Shape, *choices: int) -> Operation:
    words = generate.__name__, shape.activation, shape.rows, *shape.widths, *choices
    name = "headrace_" + "_".join(map(str, words))
    return custom_call.register(name, generate(shape, *choices))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _mlp(shape: Shape, x: Array, kernels: list[Array], biases: list[Array]) -> Array:
    return _operation(passes.forward, shape, False)(x, *kernels, *biases)[-1]


@jax.tree_util.register_static
class _Wanted(frozenset[str]):
    """Which gradients the backward pass must give."""


def _forward(shape: Shape, *primals: Any) -> tuple[Array, Any]:
    x, kernels, biases = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)
    input_primal, *weight_primals = jax.tree.leaves(primals)
    is_wanted = {
        "input": input_primal.perturbed,
        "weights": any(primal.perturbed for primal in weight_primals),
    }
    wanted = _Wanted(name for name in is_wanted if is_wanted[name])
    *hidden, y = _operation(passes.forward, shape, True)(x, *kernels, *biases)
    return y, (x, hidden, kernels, wanted)


def _backward(shape: Shape, saved: Any, y_gradient: Any) -> tuple[Any, Any, Any]:
    x, hidden, kernels, wanted = saved
    nothing = [None] * len(kernels)
    if isinstance(y_gradient, jax.custom_derivatives.SymbolicZero):
        return None, nothing, nothing
    input_width = shape.widths[0]
    gradient_width = _whole_vectors(input_width) if "input" in wanted else 0
    transposed = [kernel.T for kernel in kernels]
    if gradient_width:
        transposed[0] = _padded(transposed[0], shape.widths[1], gradient_width)
    else:
        transposed[0] = kernels[0]  # which is not read
    operation = _operation(passes.backward, shape, gradient_width, "weights" in wanted)
    results = list(operation(x, *hidden, *transposed, y_gradient)[len(hidden) :])
    x_gradient = results.pop(0)[:, :input_width] if gradient_width else None
    if not results:
        return x_gradient, nothing, nothing
    totals = [sum(by_piece[1:], by_piece[0]) for by_piece in results]
    return x_gradient, totals[::2], [total[0] for total in totals[1::2]]


_mlp.defvjp(_forward, _backward, symbolic_zeros=True)
