import dataclasses

import jax
import numpy as np

from headrace.lanes import machine
from headrace.lanes.program import Program
from headrace.lanes.reference import raw


def compiled(fn, *arrays, width=None):
    """Straight from the compiler: no cache, and no check that could fall back to XLA."""
    program = Program(fn, *(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in arrays))
    target = dataclasses.replace(machine.host(), width=width or machine.host().width)
    return program, program.compile(target, lambda phase: None)


def on_lanes(fn, *arrays, width=None):
    return compiled(fn, *arrays, width=width)[1]([raw(x) for x in arrays])


def assert_matches_jax(fn, *arrays, width=None, rtol=1e-5, atol=1e-5):
    expected = [np.asarray(raw(x)) for x in jax.tree.leaves(jax.jit(jax.vmap(fn))(*arrays))]
    for got, want in zip(on_lanes(fn, *arrays, width=width), expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
