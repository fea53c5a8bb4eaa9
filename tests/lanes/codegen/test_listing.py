"""The scalar IR's listing shows what the kernel will run."""

import re

import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace.lanes.thresholds import Thresholds
from tests.lanes.harness import floats, traced


def listing(fn, *arrays, **options):
    """The listing's lines, without node numbers and comments."""
    text = traced(fn, *arrays, **options).scalar_ir()
    return re.sub(r"%\d+", "%", re.sub(r" *;.*", "", text)).splitlines()[1:]


def test_it_shows_the_code_after_simplification():
    def fn(x):
        _unused = jnp.exp(x)
        return (x[0] * 1 + 0 * x[1]) * 3

    assert listing(fn, floats(1, 2)) == ["piece:", "  %:f = mul in[0], 3.0", "  out[0] = %"]


def test_it_tells_a_tunable_number_from_a_folded_one():
    assert "  %:f = mul in[0], number[0]" in listing(lambda x: x * 3, floats(1), folded=())


def test_it_nests_loops_and_branches():
    def fn(x):
        def double_until_9(v):
            return lax.while_loop(lambda w: w < 9, lambda w: w * 2, v)

        return lax.fori_loop(0, 5, lambda _, v: lax.cond(v > 0, double_until_9, jnp.abs, v), x)

    lines = listing(fn, floats(1), thresholds=Thresholds(max_inline_cost=0))
    nested = ["loop 5 times:", "  if any %:", "    do while any %:"]
    assert set(nested) <= set(lines)


def test_it_shows_reads_of_memory_and_matrix_products():
    table = jnp.arange(2000.0)

    def fn(index, matrix):
        return table[index], (matrix * matrix).ravel()[index], matrix @ matrix[::-1]

    text = "\n".join(listing(fn, np.int32([0]), floats(1, 16, 16)))
    for expected in ("load table", "%[255] = %", "load %", "= matmul in[1]"):
        assert expected in text
