"""Traces a function of weights and inputs for one env, and walks its jaxpr to make a graph.

What depends on the weights alone stays in JAX, and its results are the graph's weights. So tied or
normalised weights cost an actor nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from headrace.agents.tracing.builder import GraphBuilder, Row, Unsupported, Value
from headrace.agents.tracing.rewrites import REWRITES
from headrace.agents.tracing.rules import RULES, bind
from headrace.core.errors import BadInput
from headrace.policies import xla_program
from headrace.policies.graph import XLA, Arrays, Graph, Node
from headrace.system.origins import is_users_file

# `function(weights, inputs)` maps named [B, size] arrays to named [B, ...] arrays, row by row.
Function = Callable[[Any, dict[str, jax.Array]], dict[str, jax.Array]]

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


class Traced:
    """A function's graph. If it needs an operation that graphs lack, that is one `XLA` node."""

    graph: Graph
    output_shapes: dict[str, tuple[int, ...]]  # for one env

    def __init__(self, function: Function, weights: Any, input_sizes: Mapping[str, int]) -> None:
        """`weights` gives their shapes. An input of size 0 is not one of the graph's."""
        self._function = function
        self._input_sizes = {name: size for name, size in input_sizes.items() if size}
        self._one_row = {name: _floats(1, size) for name, size in input_sizes.items()}
        with jax.enable_x64(False):
            self._jaxpr, results = _trace(function, weights, self._one_row)
            self.output_shapes = {name: result.shape[1:] for name, result in results.items()}
            self._arrays = jax.jit(self._walk)
            try:
                jax.eval_shape(self._arrays, weights)
            except Unsupported as error:
                self._arrays = jax.jit(_numbered_weights)
                self.graph = self._as_program(weights, str(error))

    def arrays(self, weights: Any) -> Arrays:
        """The graph's weights, as a JAX function of the function's."""
        with jax.enable_x64(False):
            return self._arrays(weights)

    def _walk(self, weights: Any) -> Arrays:
        builder = GraphBuilder(self._input_sizes)
        empty = {name: np.zeros((1, 0), np.float32) for name in self._one_row}
        arguments = jax.tree.leaves((weights, empty | builder.inputs))
        results = _interpret(builder, self._jaxpr, arguments)
        self.graph, arrays = builder.finish(dict(zip(self.output_shapes, results, strict=True)))
        return arrays

    def _as_program(self, weights: Any, unsupported: str) -> Graph:
        """One node gives all the outputs side by side, and a node for each takes its share."""
        if self._jaxpr.effects:
            raise BadInput(
                f"the policy uses {unsupported}, so it is stored as a program for XLA, which can "
                "hold no callback, such as jax.debug.print. Take that out."
            )
        leaves, structure = jax.tree.flatten(weights)
        count = len(self._input_sizes)

        def joined(*operands: jax.Array) -> jax.Array:
            rows = operands[0].shape[0]
            empty = {name: jnp.zeros((rows, 0)) for name in self._one_row}
            inputs = empty | dict(zip(self._input_sizes, operands, strict=False))
            typed = [x.astype(leaf.dtype) for x, leaf in zip(operands[count:], leaves, strict=True)]
            return jax.vmap(partial(one_env, jax.tree.unflatten(structure, typed)))(inputs)

        def one_env(weights: Any, inputs: dict[str, jax.Array]) -> jax.Array:
            outputs = self._function(weights, {name: x[None] for name, x in inputs.items()})
            flat = [outputs[name].astype(jnp.float32).ravel() for name in self.output_shapes]
            return jnp.concatenate(flat)

        (batch,) = jax.export.symbolic_shape("batch")
        shapes = [_floats(batch, size) for size in self._input_sizes.values()]
        shapes += [_floats(*leaf.shape) for leaf in leaves]
        exported = jax.export.export(jax.jit(joined), platforms=["cpu"])(*shapes)

        operands = *self._input_sizes, *(f"weight_{index}" for index in range(len(leaves)))
        nodes = [Node("x_0", XLA, operands, exported.out_avals[0].shape[1])]
        outputs = []
        start = 0
        for name, shape in self.output_shapes.items():
            columns = tuple(range(start, start + int(np.prod(shape))))
            nodes.append(Node(f"x_{len(nodes)}", "take", ("x_0",), len(columns), columns))
            outputs.append((name, nodes[-1].name))
            start += len(columns)
        program = xla_program.encode(exported.serialize())
        inputs = tuple(self._input_sizes.items())
        return Graph(inputs, tuple(nodes), tuple(outputs), program, unsupported)


def _floats(*shape: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _numbered_weights(weights: Any) -> Arrays:
    leaves = jax.tree.leaves(weights)
    return {f"weight_{index}": leaf.astype(jnp.float32) for index, leaf in enumerate(leaves)}


def _trace(function: Callable[..., Any], *examples: Any) -> tuple[Any, Any]:
    """The function's jaxpr without its dead code, and the shapes of its results."""
    jaxpr, results = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    live, _ = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)
    return live, results


def _interpret(builder: GraphBuilder, jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    values.update(zip(jaxpr.constvars, map(_constant, jaxpr.consts), strict=True))

    def read(var: Any) -> Value:
        aval = var.aval
        return np.asarray(var.val, aval.dtype) if isinstance(var, Literal) else values[var]

    for eqn in jaxpr.eqns:
        try:
            results = _equation(builder, eqn, [read(var) for var in eqn.invars])
        except Unsupported as error:
            raise Unsupported(_with_place(str(error), eqn)) from None
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(var) for var in jaxpr.outvars]


def _constant(value: Any) -> Value:
    is_plain = isinstance(value.dtype, np.dtype) and not isinstance(value, jax.core.Tracer)
    return np.asarray(value) if is_plain else value


def _equation(builder: GraphBuilder, eqn: JaxprEqn, operands: list[Value]) -> list[Value]:
    name = eqn.primitive.name
    avals: list[Any] = [var.aval for var in eqn.outvars]
    if name == "debug_print":
        return []
    if not any(isinstance(x, Row) for x in operands):
        return bind(eqn, operands)
    if name in _CALLS:
        return _interpret(builder, eqn.params.get("jaxpr") or eqn.params["call_jaxpr"], operands)
    if name in REWRITES:
        examples = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
        rewritten, _ = _trace(partial(REWRITES[name], **eqn.params), *examples)
        return _interpret(builder, rewritten, operands)
    if name not in RULES:
        raise Unsupported(name)
    results = RULES[name](builder, eqn, *operands)
    if not eqn.primitive.multiple_results:
        results = [results]
    return [_typed(row, aval) for row, aval in zip(results, avals, strict=True)]


def _typed(row: Row, aval: Any) -> Value:
    if not aval.size:
        return np.zeros(aval.shape, aval.dtype)
    return replace(row.reshaped(*aval.shape), dtype=aval.dtype)


def _with_place(message: str, eqn: JaxprEqn) -> str:
    """Adds the line of the user's code that made the equation, unless the message has one."""
    traceback = eqn.source_info.traceback
    frames: Any = traceback.frames if traceback and ", at " not in message else ()
    for frame in frames:
        if is_users_file(frame.file_name):
            return f"{message}, at {frame.file_name}:{frame.line_num}"
    return message
