"""Random small programs give what JAX gives, at every vector width and piece size."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from headrace.lanes.thresholds import Thresholds
from tests.lanes.harness import assert_matches_jax

pytestmark = pytest.mark.slow

# Integers are compared exactly, so their programs may be as chaotic as they like.
EXACT = [
    lambda a, b: a + b,
    lambda a, b: a - b * 3,
    lambda a, b: a * b,
    lambda a, b: a // b,
    lambda a, b: a % 7 + b,
    lambda a, b: (a ^ b) | (a >> 3),
    lambda a, b: a << (b & 7),
    lambda a, b: jnp.where((a < b) & ~(b == 0), a, -b),
    lambda a, b: jnp.maximum(a, b[::-1]),
    lambda a, b: jnp.roll(a, 1) * jnp.array([0, 1, -1]),
    lambda a, b: a[b % 3],
    lambda a, b: a.at[b % 5].add(b, mode="drop"),
    lambda a, b: jnp.cumsum(a) + jnp.argmin(b),
    lambda a, b: jnp.outer(a, b) @ a,
    lambda a, b: jnp.array([5, 0, 1]),
]

# Floats stay within [-2, 2] and away from jumps, so that roundings stay small.
SMOOTH = [
    lambda a, b: (a + b) / 2,
    lambda a, b: (-a - b) / 2,
    lambda a, b: -a * b / 2,
    lambda a, b: a / (2 + b * b),
    lambda a, b: jnp.sin(a) * jnp.cos(b),
    lambda a, b: jnp.tanh(a - -b),
    lambda a, b: jnp.exp(-abs(-a)),
    lambda a, b: jnp.log1p(a * a),
    lambda a, b: jnp.arctan2(a, 3 + b),
    lambda a, b: jnp.sqrt(1 + abs(a)),
    lambda a, b: jnp.minimum(a, b[::-1]),
    lambda a, b: jnp.where(a > b, a, b),
    lambda a, b: jnp.cross(a, b) / 4,
    lambda a, b: jnp.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0.5]]) @ a,
    lambda a, b: jnp.clip(a + b.mean(), -1, 1),
    lambda a, b: jnp.array([0.0, 1.0, -0.5]),
]


def programs(operations, loops):
    """A list of steps. Each makes a value from two earlier ones, by an operation or by a loop."""
    pick = st.integers(0, 30)
    flat = st.lists(st.tuples(st.sampled_from(operations), pick, pick), min_size=1, max_size=8)

    def with_loops(inner):
        loop = st.tuples(st.sampled_from(loops), inner)
        step = st.tuples(st.one_of(st.sampled_from(operations), loop), pick, pick)
        return st.lists(step, min_size=2, max_size=6)

    return with_loops(st.one_of(flat, with_loops(flat)))


def run(steps, values):
    values = list(values)
    for operation, i, j in steps:
        a, b = values[i % len(values)], values[j % len(values)]
        if isinstance(operation, tuple):
            loop, body = operation
            values += loop(partial(run_body, body, tuple(values)), (a, b))
        else:
            values.append(operation(a, b))
    return values


def run_body(steps, outer, pair):
    return tuple(run(steps, [*outer, *pair])[-2:])


def counted(body, pair):
    return lax.fori_loop(0, 9, lambda _, carry: body(carry), pair)


def data_dependent(body, pair):
    return lax.fori_loop(0, pair[0][0] % 4, lambda _, carry: body(carry), pair)


def branch(body, pair):
    return lax.cond(pair[0][1] > pair[1][2], body, lambda same: same, pair)


def check(steps, inputs, width, piece):
    def program(*arrays):
        return run(steps, arrays)[-3:]

    # With small pieces, every loop is kept too.
    thresholds = Thresholds(piece_nodes=piece, max_inline_cost=piece // 10)
    assert_matches_jax(program, *inputs, width=width, thresholds=thresholds, atol=1e-4)


SHAPES = {
    "rows": st.integers(1, 35),
    "width": st.sampled_from([4, 8, 16]),
    "piece": st.sampled_from([2, 7, 1000]),
}


@settings(max_examples=40)
@given(steps=programs(EXACT, [counted, data_dependent, branch]), **SHAPES)
def test_integer_programs_match_exactly(steps, rows, width, piece):
    inputs = np.random.default_rng(rows).integers(-50, 50, (2, rows, 3), np.int32)
    check(steps, inputs, width, piece)


@settings(max_examples=40)
@given(steps=programs(SMOOTH, [counted]), **SHAPES)
def test_float_programs_match(steps, rows, width, piece):
    inputs = np.random.default_rng(rows).uniform(-2, 2, (2, rows, 3)).astype(np.float32)
    check(steps, inputs, width, piece)
