"""`jax.random`, bit for bit: JAX's own key functions, traced down to the Threefry block cipher."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.random import threefry_prng_impl

from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Rule, Site, constants, is_key, stored_shape
from headrace.lanes.rules.shapes import unchanged

# Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _encrypt(k0: Scalar, k1: Scalar, a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    keys = (k0, k1, k0 ^ k1 ^ _PARITY)
    a, b = a + k0, b + k1
    for stage in range(1, 6):
        for bits in _ROTATIONS[(stage - 1) % 2]:
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[stage % 3], b + (keys[(stage + 1) % 3] + stage)
    return a, b


def _threefry(site: Site, *operands: Nodes) -> list[Nodes]:
    return [
        site.each(lambda *words: _encrypt(*words)[0], *operands),
        site.each(lambda *words: _encrypt(*words)[1], *operands),  # shares the first one's nodes
    ]


def _counter_halves(site: Site) -> list[Nodes]:
    counts = np.arange(np.prod(site["shape"], dtype=int)).reshape(site["shape"])
    return [constants(site.graph, half, np.dtype(np.uint32)) for half in divmod(counts, 2**32)]


def _for_each_key(function: Callable[..., Any]) -> Rule:
    """A rule from `function(site, *operands)`, which is written for one raw key or seed."""

    def rule(site: Site, *operands: Nodes) -> Nodes:
        avals = [var.aval for var in site.eqn.invars]
        batch = np.broadcast_shapes(*(aval.shape for aval in avals))
        singles = [
            jax.ShapeDtypeStruct((2,), np.uint32)
            if is_key(aval.dtype)
            else jax.ShapeDtypeStruct((), aval.dtype)
            for aval in avals
        ]
        jaxpr = jax.make_jaxpr(lambda *args: function(site, *args))(*singles)
        spread = [
            np.broadcast_to(x, (*batch, *single.shape))
            for x, single in zip(operands, singles, strict=True)
        ]
        result = np.empty(stored_shape(site.out), np.int64)
        for index in np.ndindex(batch):
            result[index] = site.call(jaxpr, [x[(*index, ...)] for x in spread])[0]
        return result

    return rule


_impl = threefry_prng_impl

RULES: dict[str, Rule] = {
    **dict.fromkeys(("random_wrap", "random_unwrap", "random_clone"), unchanged),
    "threefry2x32": _threefry,
    "iota_2x32_shape": _counter_halves,
    "random_seed": _for_each_key(lambda site, seed: _impl.seed(seed)),
    "random_split": _for_each_key(lambda site, key: _impl.split(key, site["shape"])),
    "random_fold_in": _for_each_key(lambda site, key, data: _impl.fold_in(key, data)),
    "random_bits": _for_each_key(
        lambda site, key: _impl.random_bits(key, site["bit_width"], site["shape"])
    ),
}
