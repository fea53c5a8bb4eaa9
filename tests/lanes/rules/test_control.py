"""Branches, scans and `while` loops give what JAX gives, whether or not they are unrolled."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from headrace.lanes.thresholds import Thresholds
from tests.lanes.harness import assert_matches_jax, compiled, floats, on_lanes

# Tiny pieces send nearly every value through a reused scratch slot, and with no inlining even the
# cheapest loop or branch is kept as one.
TINY_PIECES = Thresholds(piece_nodes=3, max_inline_cost=0)
LONG_PIECES = Thresholds(piece_nodes=1000)

pytestmark = pytest.mark.parametrize("thresholds", [TINY_PIECES, LONG_PIECES], ids=["tiny", "long"])


def test_carries_that_swap_stay_constant_or_are_read_only_at_the_end(thresholds):
    def fn(x):
        def body(i, carry):
            a, b, c, fixed, _ = carry
            return b, c, jnp.sin(a) + x[3] * i, fixed, jnp.cos(a * b)

        return lax.fori_loop(0, 25, body, (x[0], x[1], x[2], x[3], 0.0))

    assert_matches_jax(fn, floats(13, 4) / 10, atol=1e-4, thresholds=thresholds)


def test_nested_and_sibling_loops_share_what_is_hoisted(thresholds):
    def fn(x):
        def outer(_, a):
            b = lax.fori_loop(0, 30, lambda _, v: v * 0.9 + jnp.tanh(a * x).sum(), a)
            return lax.fori_loop(0, 30, lambda _, v: v * 0.5 + jnp.tanh(x * x) + b[::-1] / 99, b)

        return lax.fori_loop(0, 3, outer, x), jnp.tanh(x * x)

    assert_matches_jax(fn, floats(9, 3), atol=1e-4, thresholds=thresholds)


def test_a_long_loop_stays_a_loop(thresholds):
    def fn(x):
        return lax.fori_loop(0, 10_000, lambda _, v: v * 0.5 + 1, x)

    assert compiled(fn, floats(1), thresholds=thresholds).operations < 10
    np.testing.assert_allclose(on_lanes(fn, floats(5), thresholds=thresholds)[0], 2)


def test_scans_over_slices_forwards_and_backwards(thresholds):
    def fn(xs):
        def body(total, x):
            return total * 0.5 + x, total

        return lax.scan(body, 0.0, xs), lax.scan(body, 1.0, xs, reverse=True)

    assert_matches_jax(fn, floats(9, 6), thresholds=thresholds)


def test_each_lane_leaves_a_while_loop_in_its_own_time(thresholds):
    def collatz(n):
        def body(state):
            return jnp.where(state[0] % 2, 3 * state[0] + 1, state[0] // 2), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, body, (n, 0))[1]

    assert on_lanes(collatz, np.int32([1, 2, 6, 27]), thresholds=thresholds)[0].tolist() == [
        0,
        1,
        8,
        111,
    ]
    assert_matches_jax(
        jax.vmap(collatz), np.arange(1, 34, dtype=np.int32).reshape(11, 3), thresholds=thresholds
    )


def test_a_while_loop_that_never_ends_is_cut_off_and_names_its_row(thresholds):
    def double_until_9(x):
        return lax.while_loop(lambda v: v < 9, lambda v: v * 2, x)

    thresholds = replace(thresholds, max_while_trips=100)
    with pytest.raises(RuntimeError, match="row 2"):
        on_lanes(double_until_9, np.float32([1, 2, 0]), thresholds=thresholds)


def test_branches_do_not_leak_into_each_other(thresholds):
    def fn(x):
        ways = [jnp.sin, jnp.sqrt, lambda v: v + 1]
        return lax.cond(x > 0, jnp.log, jnp.exp, x), lax.switch(jnp.int32(2 * x), ways, x)

    assert_matches_jax(fn, floats(40), thresholds=thresholds)


def test_a_long_scan_over_slices_stays_a_loop(thresholds):
    def fn(xs):
        def body(state, x):
            state = jnp.tanh(state[::-1] * x + jnp.sin(state))
            return state, state.sum()

        return lax.scan(body, xs[:20], xs, reverse=True)

    assert compiled(fn, floats(1, 30), thresholds=thresholds).operations < 3000
    assert_matches_jax(fn, floats(9, 30) / 4, atol=1e-4, thresholds=thresholds)


@pytest.mark.parametrize("takers", [0, 1, 16])
def test_a_long_branch_is_right_whether_no_lane_some_or_all_take_it(takers, thresholds):
    def fn(take, x):
        def body(n, v):
            def long(u):
                return lax.fori_loop(0, 4, lambda _, w: jnp.sin(w) + jnp.cos(x) * u[::-1] / 2, u)

            return lax.cond(take & (n != 1), long, lambda u: u + 1, v)

        return lax.fori_loop(0, 3, body, x)

    assert_matches_jax(fn, np.arange(16) < takers, floats(16, 60), atol=1e-4, thresholds=thresholds)


def test_a_branch_that_no_lane_takes_is_not_run(thresholds):
    def fn(x):
        def endless(v):
            return lax.while_loop(lambda w: w[0] > -9, jnp.abs, v)

        return lax.cond(x[0] > 99, endless, lambda v: v, x)

    thresholds = replace(thresholds, max_while_trips=10)  # reaching it would raise
    np.testing.assert_array_equal(
        on_lanes(fn, floats(5, 200), thresholds=thresholds)[0], floats(5, 200)
    )


@pytest.mark.slow
def test_dense_products_become_loops_inside_and_outside_other_loops(thresholds):
    def fn(a, b):
        square = jnp.einsum("bik,bkj->bij", a, b.at[:, :, 0].set(0)) / 17
        return lax.fori_loop(0, 3, lambda _, m: jnp.tanh(m @ m.T @ square[1]) / 3, square[0])[1:]

    a, b = floats(9, 2, 13, 17), floats(9, 2, 17, 13, seed=1)
    first_product = 2 * 2 * 13 * 17 * 13
    assert compiled(fn, a, b, thresholds=thresholds).operations < first_product + 1000
    assert_matches_jax(fn, a, b, thresholds=thresholds)
