"""Random programs that mix every family of primitives give what XLA gives.

A failure prints its program. `HEADRACE_TEST_SEEDS=100:600` tries those seeds instead of the usual.
"""

import os
import random
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.lanes.reference import compile_quickly
from headrace.lanes.thresholds import Thresholds
from tests.lanes.fuzz.program_writer import write_program
from tests.lanes.harness import assert_same, on_lanes

# Values for the compiler's thresholds at which a small program takes the paths of a large one.
LOW_THRESHOLDS = {
    "piece_nodes": 7,
    "max_inline_cost": 0,
    "min_matmul_terms": 0,
    "min_table_size": 6,
    "min_gram_terms": 0,
    "min_matmul_inner": 0,
    "min_top_k_insertions": 0,
    "max_selects": 1,
    "min_rolling_saving": 5,
    "min_work_per_word": 0,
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


def compiler_options(seed):
    rng = random.Random(seed)
    lowered = {name: value for name, value in LOW_THRESHOLDS.items() if rng.random() < 0.6}
    return {
        "thresholds": Thresholds(**lowered),
        "width": rng.choice([4, 8, 16]),
        "folded": rng.choice([None, ()]),
    }


def on_xla(program, arrays):
    # XLA makes a select of a product with a mask only in some contexts. Lanes always do.
    selecting = partial(program, masked=lambda mask, x: jnp.where(mask, x, 0))
    return compile_quickly(jax.jit(jax.vmap(selecting)).lower(*arrays))(*arrays)


@pytest.mark.parametrize("seed", seeds())
def test_a_mixed_program_matches_xla(seed):
    source = write_program(seed)
    options = compiler_options(seed)
    print(f"{source}\n# {options}")
    namespace = {}
    exec(source, namespace)
    program = namespace["program"]
    arrays = inputs(seed)
    assert_same(on_lanes(program, *arrays, **options), on_xla(program, arrays), rtol=0, atol=1e-4)
