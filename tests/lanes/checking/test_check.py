"""The check is given the kernel of a slightly different function, and must notice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.lanes.checking import check
from tests.lanes.harness import compiled, floats, traced

X = floats(100, 40)


def right(x):
    return {"obs": jnp.sin(x), "reward": x.sum(), "count": (x > 0).sum(), "done": x[0] > 1}


def verdict(fn, reference=right, x=X):
    return check.mismatch(traced(reference, x), compiled(fn, x), [x])


def test_a_right_kernel_passes():
    assert verdict(right) is None


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("reward", lambda x, value: value * 1.002),
        ("reward", lambda x, value: jnp.where(x[0] == X[99, 0], value + 0.1, value)),
        ("obs", lambda x, value: value.at[17].add(0.002)),
        ("obs", lambda x, value: jnp.where(x == X[3, 5], jnp.nan, value)),
        ("count", lambda x, value: value + (x[0] == X[70, 0])),
        ("done", lambda x, value: x[0] > 0.9),
    ],
)
def test_one_corrupted_output_is_refused(name, corrupt):
    def wrong(x):
        return right(x) | {name: corrupt(x, right(x)[name])}

    assert name in verdict(wrong)


def test_a_flag_may_differ_only_at_its_threshold():
    x = np.float32([0, 0.9995, 1, 2])
    assert verdict(lambda x: x >= 1, lambda x: x > 1, x) is None
    assert verdict(lambda x: x > 0.999, lambda x: x > 1, x) is not None


def test_a_nan_on_xla_must_be_one_on_lanes():
    x = np.float32([1, -1])
    assert verdict(jnp.sqrt, jnp.sqrt, x) is None
    assert "nan on XLA" in verdict(lambda x: jnp.sqrt(abs(x)), jnp.sqrt, x)


def test_a_chaotic_reset_is_judged_by_nudging_its_random_draws():
    def chaotic(drift, growth=4.0):
        def reset(key):
            start = jax.random.uniform(key, (3,), minval=0.2, maxval=0.8) * drift
            return jax.lax.fori_loop(0, 14, lambda _, x: growth * x * (1 - x), start)

        return reset

    keys = np.random.default_rng(0).integers(0, 2**32, (20, 2), np.uint32)
    assert verdict(chaotic(1 + 3e-7), chaotic(1), keys) is None
    assert verdict(chaotic(1, growth=3.99), chaotic(1), keys) is not None


@pytest.mark.slow
def test_an_ill_conditioned_result_passes_but_not_one_that_is_off_in_every_row():
    def stiff(scale):
        return lambda x: jnp.sin(x * scale * 3000)

    x = 1 + floats(200) / 10
    assert verdict(lambda x: jnp.sin(x * 1000 + x * 2000), stiff(1), x) is None
    assert "further from XLA than rounding" in verdict(stiff(1 + 6e-6), stiff(1), x)


def test_a_row_counts_unless_both_sides_call_it_unusable():
    def flagged(value):
        return lambda x: (value(x), jnp.isnan(jnp.sqrt(x)))

    def never_flagged(x):
        return jnp.sqrt(x), jnp.bool(False)

    x = np.float32([1, -1])
    program = traced(flagged(jnp.sqrt), x)
    assert check.mismatch(program, compiled(flagged(jnp.abs), x), [x], unusable=1) is None
    assert check.mismatch(program, compiled(never_flagged, x), [x], unusable=1)
