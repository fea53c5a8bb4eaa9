"""Lowering rules for `jax.random`, which give the same bits as JAX.

They trace JAX's own key functions, down to the Threefry block cipher.
"""

from collections.abc import Callable

import jax
import numpy as np
from jax.extend.random import threefry_prng_impl

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import is_key, stored_shape
from headrace.lanes.rules.context import Context, Nodes, Rule, constant_nodes
from headrace.lanes.rules.shapes import unchanged

# Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _encrypt(k0: Scalar, k1: Scalar, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    keys = (k0, k1, k0 ^ k1 ^ _PARITY)
    a, b = a + k0, b + k1
    for injection in range(1, 6):
        for bits in _ROTATIONS[(injection - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[injection % 3], b + (keys[(injection + 1) % 3] + injection)
    return a, b


def _threefry(ctx: Context, *operands: Nodes) -> list[Nodes]:
    return [
        ctx.map(lambda *words: _encrypt(*words)[0], *operands),
        ctx.map(lambda *words: _encrypt(*words)[1], *operands),  # shares the first one's nodes
    ]


def _counter_halves(ctx: Context) -> list[Nodes]:
    counts = np.arange(np.prod(ctx.params["shape"], dtype=int)).reshape(ctx.params["shape"])
    return [constant_nodes(ctx.graph, half, np.dtype(np.uint32)) for half in divmod(counts, 2**32)]


def _for_each_key(function: Callable[..., jax.Array]) -> Rule:
    """A rule from `function(ctx, *operands)`, which is written for one raw key or seed."""

    def rule(ctx: Context, *operands: Nodes) -> Nodes:
        avals = [var.aval for var in ctx.eqn.invars]
        batch = np.broadcast_shapes(*(aval.shape for aval in avals))
        singles = [
            jax.ShapeDtypeStruct((2,), np.uint32)
            if is_key(aval.dtype)
            else jax.ShapeDtypeStruct((), aval.dtype)
            for aval in avals
        ]
        jaxpr = jax.make_jaxpr(lambda *args: function(ctx, *args))(*singles)
        broadcast = [
            np.broadcast_to(x, (*batch, *single.shape))
            for x, single in zip(operands, singles, strict=True)
        ]
        result = np.empty(stored_shape(ctx.out_aval), np.int64)
        for index in np.ndindex(batch):
            result[index] = ctx.lower_jaxpr(jaxpr, [x[(*index, ...)] for x in broadcast])[0]
        return result

    return rule


_impl = threefry_prng_impl

RULES: dict[str, Rule] = {
    **dict.fromkeys(("random_wrap", "random_unwrap", "random_clone"), unchanged),
    "threefry2x32": _threefry,
    "iota_2x32_shape": _counter_halves,
    "random_seed": _for_each_key(lambda ctx, seed: _impl.seed(seed)),
    "random_split": _for_each_key(lambda ctx, key: _impl.split(key, ctx.params["shape"])),
    "random_fold_in": _for_each_key(lambda ctx, key, data: _impl.fold_in(key, data)),
    "random_bits": _for_each_key(
        lambda ctx, key: _impl.random_bits(key, ctx.params["bit_width"], ctx.params["shape"])
    ),
}
