"""How each JAX primitive becomes nodes of a graph, when an operand depends on the inputs."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from headrace.agents.tracing.builder import GraphBuilder, Row, Unsupported, Value

# `rule(builder, equation, *operands)` gives the result in any shape, or a list of several.
Rule = Callable[..., Any]


def bind(eqn: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
    """Runs an equation in JAX. If all its operands are constants, then so are its results."""
    if not all(isinstance(x, np.ndarray) for x in operands):
        return _bind(eqn, operands)
    with jax.ensure_compile_time_eval():
        results = _bind(eqn, operands)
    return [np.asarray(x) if isinstance(x.dtype, np.dtype) else x for x in results]


def _bind(eqn: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
    primitive = eqn.primitive
    with eqn.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(eqn.params))
    return results if primitive.multiple_results else [results]


def _elementwise(operation: str, builder: GraphBuilder, eqn: JaxprEqn, *operands: Value) -> Row:
    return builder.elementwise(operation, *operands)


def _swapped(operation: str, builder: GraphBuilder, eqn: JaxprEqn, a: Value, b: Value) -> Row:
    return builder.elementwise(operation, b, a)


def _logical(operation: str, builder: GraphBuilder, eqn: JaxprEqn, *operands: Value) -> Row:
    if operands[0].dtype != bool:
        raise Unsupported(f"{eqn.primitive.name} of integers")
    return builder.elementwise(operation, *operands)


def _not(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    return _logical("equal", builder, eqn, x, 0.0)


def _divide(builder: GraphBuilder, eqn: JaxprEqn, a: Value, b: Value) -> Row:
    if not jnp.issubdtype(a.dtype, jnp.floating):
        raise Unsupported("div of integers")
    return builder.elementwise("divide", a, b)


def _select(builder: GraphBuilder, eqn: JaxprEqn, which: Value, *cases: Value) -> Row:
    if len(cases) != 2:
        raise Unsupported(f"select_n among {len(cases)} cases")
    return builder.elementwise("where", which, cases[1], cases[0])


def _convert(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    dtype = eqn.params["new_dtype"]
    if jnp.issubdtype(dtype, bool):
        return builder.elementwise("less", 0.0, builder.elementwise("abs", x))
    if jnp.issubdtype(dtype, jnp.floating):
        return x
    if not jnp.issubdtype(dtype, jnp.signedinteger):
        raise Unsupported(f"a conversion to {dtype}")
    whole = builder.elementwise("floor", builder.elementwise("abs", x))
    negated = builder.elementwise("multiply", whole, -1.0)
    return builder.elementwise("where", builder.elementwise("less", x, 0.0), negated, whole)


def _same(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    return x


def _rearrange(
    data: slice, builder: GraphBuilder, eqn: JaxprEqn, *operands: Value
) -> Row | list[Row]:
    """For a primitive that only moves the operands in `data`: it is run on their indices."""
    moved = operands[data]
    indices = operands[len(moved) :]
    if not all(isinstance(x, np.ndarray) for x in indices):
        raise Unsupported(f"{eqn.primitive.name} at indices that are not constant")
    starts = np.cumsum([0, *(x.size for x in moved)])
    numbered = [
        np.arange(start, start + x.size, dtype=np.float32).reshape(x.shape)
        for start, x in zip(starts, moved, strict=False)
    ]
    results = bind(eqn, [*numbered, *indices])
    if not all(np.isin(result, np.arange(starts[-1])).all() for result in results):
        raise Unsupported(f"{eqn.primitive.name} out of bounds")
    joined = builder.concat(moved)
    taken = [builder.take(joined, result.astype(int)) for result in results]
    return taken if eqn.primitive.multiple_results else taken[0]


def _reshape(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row | list[Row]:
    is_same = math.prod(_result_shape(eqn)) == x.size and eqn.params.get("dimensions") is None
    return x if is_same else _rearrange(slice(1), builder, eqn, x)


def _result_shape(eqn: JaxprEqn) -> tuple[int, ...]:
    aval: Any = eqn.outvars[0].aval
    return aval.shape


def _numbered(x: Row) -> np.ndarray:
    return np.arange(x.size).reshape(x.shape)


def _reduce(operation: str, builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    axes = eqn.params["axes"]
    reduced_last = np.moveaxis(_numbered(x), axes, range(-len(axes), 0))
    return builder.node(operation, math.prod(_result_shape(eqn)), builder.take(x, reduced_last))


def _reduce_min(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    largest = _reduce("max", builder, eqn, builder.elementwise("multiply", x, -1.0))
    return builder.elementwise("multiply", largest, -1.0)


def _argmin(builder: GraphBuilder, eqn: JaxprEqn, x: Row) -> Row:
    return _reduce("argmax", builder, eqn, builder.elementwise("multiply", x, -1.0))


def _dot_general(builder: GraphBuilder, eqn: JaxprEqn, a: Value, b: Value) -> Row:
    (a_summed, b_summed), (a_batch, b_batch) = eqn.params["dimension_numbers"]
    a_ids = _grouped(np.arange(a.size).reshape(a.shape), a_batch, a_summed)
    b_ids = _grouped(np.arange(b.size).reshape(b.shape), b_batch, b_summed)
    batches, a_free, _ = a_ids.shape
    if batches == 1 and not isinstance(b, Row):
        return builder.dense(builder.take(a, a_ids), _as_kernel(b, b_batch, b_summed))
    if batches == 1 and not isinstance(a, Row):
        transposed = builder.dense(builder.take(b, b_ids), _as_kernel(a, a_batch, a_summed))
        return builder.take(transposed, np.arange(transposed.size).reshape(-1, a_free).T)
    a_ids, b_ids = np.broadcast_arrays(a_ids[:, :, None], b_ids[:, None])
    products = builder.elementwise(
        "multiply", builder.take(builder.as_row(a), a_ids), builder.take(builder.as_row(b), b_ids)
    )
    return builder.node("sum", math.prod(_result_shape(eqn)), products)


def _grouped(x: Any, batch: Sequence[int], summed: Sequence[int]) -> Any:
    """An operand of a product as [batch, free, summed]."""
    free = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
    sizes = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, free, summed)]
    return x.transpose(*batch, *free, *summed).reshape(sizes)


def _as_kernel(weight: Value, batch: Sequence[int], summed: Sequence[int]) -> Value:
    return _grouped(weight, batch, summed)[0].T


def _convolution(builder: GraphBuilder, eqn: JaxprEqn, x: Value, kernel: Value) -> Row:
    """A dense layer over the patches of `x`."""
    params = eqn.params
    if isinstance(kernel, Row) or params["feature_group_count"] * params["batch_group_count"] > 1:
        raise Unsupported("a convolution in groups, or with a kernel that varies")
    numbers = params["dimension_numbers"]
    ordered_kernel = kernel.transpose(numbers.rhs_spec)  # [outputs, inputs, *window]
    with jax.ensure_compile_time_eval():
        patches = jax.lax.conv_general_dilated_patches(
            _numbered(x).astype(np.float32) + 1,  # so that padding, which is 0, comes first
            ordered_kernel.shape[2:],
            params["window_strides"],
            params["padding"],
            params["lhs_dilation"],
            params["rhs_dilation"],
            numbers,
            precision=jax.lax.Precision.HIGHEST,
        )
    features = numbers.out_spec[1]
    columns = np.moveaxis(np.asarray(patches).round().astype(int), features, -1)
    padded = builder.concat([np.zeros(1, np.float32), x])
    matrix = ordered_kernel.reshape(len(ordered_kernel), -1).T
    outputs = builder.dense(builder.take(padded, columns), matrix)
    features_last = np.arange(outputs.size).reshape(*columns.shape[:-1], -1)
    return builder.take(outputs, np.moveaxis(features_last, -1, features))


_RENAMED = {
    "sub": "subtract",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "add_any": "add",
    **{name: name for name in ("add", "abs", "exp", "log", "sqrt", "tanh", "sin", "cos", "floor")},
}
_MOVES_ITS_FIRST = ("slice", "dynamic_slice", "gather", "transpose", "rev", "split", "tile")

RULES: dict[str, Rule] = {
    **{name: partial(_elementwise, operation) for name, operation in _RENAMED.items()},
    **{name: partial(_rearrange, slice(1)) for name in (*_MOVES_ITS_FIRST, "unstack")},
    **{name: partial(_rearrange, slice(None)) for name in ("concatenate", "pad", "stack")},
    **dict.fromkeys(("stop_gradient", "copy", "squeeze", "name", "reduce_precision"), _same),
    "dynamic_update_slice": partial(_rearrange, slice(2)),
    "reshape": _reshape,
    "broadcast_in_dim": _reshape,
    "gt": partial(_swapped, "less"),
    "ge": partial(_swapped, "less_equal"),
    "and": partial(_logical, "minimum"),
    "or": partial(_logical, "maximum"),
    "not": _not,
    "div": _divide,
    "select_n": _select,
    "convert_element_type": _convert,
    "reduce_sum": partial(_reduce, "sum"),
    "reduce_max": partial(_reduce, "max"),
    "reduce_or": partial(_reduce, "max"),
    "reduce_min": _reduce_min,
    "reduce_and": _reduce_min,
    "argmax": partial(_reduce, "argmax"),
    "argmin": _argmin,
    "dot_general": _dot_general,
    "conv_general_dilated": _convolution,
}
