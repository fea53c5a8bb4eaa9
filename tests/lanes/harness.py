"""Compiles a function for the lane compiler's tests, and compares its kernel with JAX."""

import dataclasses

import jax
import numpy as np

from headrace.lanes import machine
from headrace.lanes.jaxprs import unwrap_keys
from headrace.lanes.program import Program


def traced(fn, *arrays, **options):
    """The `Program` for one row of these arrays. `options` are `folded` and `thresholds`."""
    return Program(fn, *(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in arrays), **options)


def compiled(fn, *arrays, width=None, **options):
    """A kernel straight from the compiler: no cache, and no check that could fall back to XLA."""
    target = dataclasses.replace(
        machine.native_target(), width=width or machine.native_target().width
    )
    return traced(fn, *arrays, **options).compile(target)


def on_lanes(fn, *arrays, **options):
    return compiled(fn, *arrays, **options)([unwrap_keys(x) for x in arrays])


def assert_same(actual, expected, rtol, atol):
    """Floats must be close, and all other results equal."""
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        message = f"result {number}"
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=message, strict=True)


def assert_matches_jax(fn, *arrays, rtol=1e-5, atol=1e-5, **options):
    results = jax.tree.leaves(jax.jit(jax.vmap(fn))(*arrays))
    expected = [np.asarray(unwrap_keys(x)) for x in results]
    assert_same(on_lanes(fn, *arrays, **options), expected, rtol, atol)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
