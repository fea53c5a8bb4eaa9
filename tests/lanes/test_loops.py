import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from headrace.lanes.codegen import schedule
from headrace.lanes.rules import control
from tests.lanes.harness import assert_matches_jax, compiled, floats, on_lanes


@pytest.fixture(params=[3, 1000], autouse=True)
def _piece_size(request, monkeypatch):
    """Tiny pieces send nearly every value through a reused scratch slot."""
    monkeypatch.setattr(schedule, "PIECE_NODES", request.param)
    if request.param == 3:  # and then even the cheapest loop or branch is kept as one
        monkeypatch.setattr(control, "_CHEAP", 0)


def test_carries_that_swap_stay_constant_or_are_read_only_at_the_end():
    def fn(x):
        def body(i, carry):
            a, b, c, fixed, _ = carry
            return b, c, jnp.sin(a) + x[3] * i, fixed, jnp.cos(a * b)

        return lax.fori_loop(0, 25, body, (x[0], x[1], x[2], x[3], 0.0))

    assert_matches_jax(fn, floats(13, 4) / 10, atol=1e-4)


def test_nested_and_sibling_loops_share_what_is_hoisted():
    def fn(x):
        def outer(_, a):
            b = lax.fori_loop(0, 30, lambda _, v: v * 0.9 + jnp.tanh(a * x).sum(), a)
            return lax.fori_loop(0, 30, lambda _, v: v * 0.5 + jnp.tanh(x * x) + b[::-1] / 99, b)

        return lax.fori_loop(0, 3, outer, x), jnp.tanh(x * x)

    assert_matches_jax(fn, floats(9, 3), atol=1e-4)


def test_a_long_loop_stays_a_loop():
    def fn(x):
        return lax.fori_loop(0, 10_000, lambda _, v: v * 0.5 + 1, x)

    assert compiled(fn, floats(1))[1].operations < 10
    np.testing.assert_allclose(on_lanes(fn, floats(5))[0], 2)


def test_scans_over_slices_forwards_and_backwards():
    def fn(xs):
        def body(total, x):
            return total * 0.5 + x, total

        return lax.scan(body, 0.0, xs), lax.scan(body, 1.0, xs, reverse=True)

    assert_matches_jax(fn, floats(9, 6))


def test_each_lane_leaves_a_while_loop_in_its_own_time():
    def collatz(n):
        def body(state):
            return jnp.where(state[0] % 2, 3 * state[0] + 1, state[0] // 2), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, body, (n, 0))[1]

    assert on_lanes(collatz, np.int32([1, 2, 6, 27]))[0].tolist() == [0, 1, 8, 111]
    assert_matches_jax(jax.vmap(collatz), np.arange(1, 34, dtype=np.int32).reshape(11, 3))


def test_a_while_loop_that_never_ends_is_cut_off_and_names_its_row(monkeypatch):
    monkeypatch.setattr(control, "MAX_WHILE_TRIPS", 100)
    with pytest.raises(RuntimeError, match="row 2"):
        on_lanes(
            lambda x: lax.while_loop(lambda v: v < 9, lambda v: v * 2, x), np.float32([1, 2, 0])
        )


def test_branches_do_not_leak_into_each_other():
    def fn(x):
        ways = [jnp.sin, jnp.sqrt, lambda v: v + 1]
        return lax.cond(x > 0, jnp.log, jnp.exp, x), lax.switch(jnp.int32(2 * x), ways, x)

    assert_matches_jax(fn, floats(40))


def test_a_long_scan_over_slices_stays_a_loop():
    def fn(xs):
        def body(state, x):
            state = jnp.tanh(state[::-1] * x + jnp.sin(state))
            return state, state.sum()

        return lax.scan(body, xs[:20], xs, reverse=True)

    assert compiled(fn, floats(1, 30))[1].operations < 3000
    assert_matches_jax(fn, floats(9, 30) / 4, atol=1e-4)


@pytest.mark.parametrize("takers", [0, 1, 16])
def test_a_long_branch_is_right_whether_no_lane_some_or_all_take_it(takers):
    def fn(take, x):
        def body(n, v):
            def long(u):
                return lax.fori_loop(0, 4, lambda _, w: jnp.sin(w) + jnp.cos(x) * u[::-1] / 2, u)

            return lax.cond(take & (n != 1), long, lambda u: u + 1, v)

        return lax.fori_loop(0, 3, body, x)

    assert_matches_jax(fn, np.arange(16) < takers, floats(16, 60), atol=1e-4)


def test_a_branch_that_no_lane_takes_is_not_run(monkeypatch):
    def fn(x):
        def endless(v):
            return lax.while_loop(lambda w: w[0] > -9, jnp.abs, v)

        return lax.cond(x[0] > 99, endless, lambda v: v, x)

    monkeypatch.setattr(control, "MAX_WHILE_TRIPS", 10)  # reaching it would raise
    np.testing.assert_array_equal(on_lanes(fn, floats(5, 200))[0], floats(5, 200))


@pytest.mark.slow
def test_dense_products_become_loops_inside_and_outside_other_loops():
    def fn(a, b):
        square = jnp.einsum("bik,bkj->bij", a, b.at[:, :, 0].set(0)) / 17
        return lax.fori_loop(0, 3, lambda _, m: jnp.tanh(m @ m.T @ square[1]) / 3, square[0])[1:]

    a, b = floats(9, 2, 13, 17), floats(9, 2, 17, 13, seed=1)
    assert (
        compiled(fn, a, b)[1].operations < 2 * 2 * 13 * 17 * 13 + 1000
    )  # less than the first alone
    assert_matches_jax(fn, a, b)
