"""Random programs that mix every family of primitives give what XLA gives.

A failure prints its program. `HEADRACE_TEST_SEEDS=100:600` tries those seeds instead of the usual.
"""

import dataclasses
import os
import random
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.lanes import machine
from headrace.lanes.program import Program
from headrace.lanes.reference import compile_quickly
from tests.lanes.program_writer import write_program

# Values for the compiler's thresholds at which a small program takes the paths of a large one.
LOW_THRESHOLDS = {
    "codegen.schedule.PIECE_NODES": 7,
    "rules.control._CHEAP": 0,
    "rules.algebra.products._DENSE_TERMS": 0,
    "rules.context.Table.LEAST_SIZE": 6,
    "rules.algebra.gram.LEAST_LOOP_TERMS": 0,
    "rules.algebra.products.LEAST_INNER": 0,
    "rules.sorting._LEAST_INSERTED": 0,
    "ir.memory.MOST_SELECTS": 1,
    "lowering.rolling.LEAST_SAVING": 5,
    "lowering.rolling.LEAST_WORK_A_WORD": 0,
}


def seeds():
    if "HEADRACE_TEST_SEEDS" in os.environ:
        return range(*map(int, os.environ["HEADRACE_TEST_SEEDS"].split(":")))
    return [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 40))]


def inputs(seed):
    """Rows of each kind of value, in the order of `program_writer.KINDS`."""
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 40), rng.choice([3, 4, 5, 6]))
    exact = rng.integers(-12, 13, (2, *shape)).astype(np.float32) / 4
    special = rng.choice(np.float32([0, -0.0, np.inf, -np.inf, np.nan]), shape)
    return (
        exact[0],
        np.where(rng.random(shape) < 0.25, special, exact[1]),
        rng.uniform(-2, 2, shape).astype(np.float32),
        rng.integers(-50, 50, shape, np.int32),
        rng.integers(-9, 9, (*shape, shape[1]), np.int32),
        rng.random(shape) < rng.choice([0.03, 0.5, 0.5]),
    )


def on_lanes(program, arrays, width, folded):
    print(f"# width = {width}, folded = {folded}")
    rows = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in arrays]
    target = dataclasses.replace(machine.host(), width=width)
    return Program(program, *rows, folded=folded).compile(target, lambda phase: None)(arrays)


def on_xla(program, arrays):
    # XLA makes a select of a product with a mask only in some contexts. Lanes always do.
    selecting = partial(program, masked=lambda mask, x: jnp.where(mask, x, 0))
    return compile_quickly(jax.jit(jax.vmap(selecting)).lower(*arrays))(*arrays)


def check(source, seed, monkeypatch):
    namespace = {}
    exec(source, namespace)
    program, arrays, rng = namespace["program"], inputs(seed), random.Random(seed)
    for name, value in LOW_THRESHOLDS.items():
        if rng.random() < 0.6:
            print(f"# {name} = {value}")
            monkeypatch.setattr(f"headrace.lanes.{name}", value)
    results = on_lanes(program, arrays, rng.choice([4, 8, 16]), folded=rng.choice([None, ()]))
    for number, (got, want) in enumerate(zip(results, on_xla(program, arrays), strict=True)):
        message = f"result {number}"
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=message, strict=True)


@pytest.mark.parametrize("seed", seeds())
def test_a_mixed_program_matches_xla(seed, monkeypatch):
    source = write_program(seed)
    print(source)
    check(source, seed, monkeypatch)
