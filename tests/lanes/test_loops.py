import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from headrace.lanes import schedule
from headrace.lanes.rules import control
from tests.lanes.harness import assert_matches_jax, compiled, floats, on_lanes


@pytest.fixture(params=[3, 1000], autouse=True)
def _piece_size(request, monkeypatch):
    """Tiny pieces send nearly every value through a reused scratch slot."""
    monkeypatch.setattr(schedule, "PIECE_NODES", request.param)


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
