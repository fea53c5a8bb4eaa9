"""`headrace.lane_map` stands in for `jit(vmap(fn))`."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import headrace
from tests.lanes.harness import floats


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 100])
def test_pytrees_of_any_length_go_in_and_out(rows):
    def fn(state, key, *, scale):
        return {
            "y": state["x"] * scale,
            "on": (~state["on"], None),
            "key": jax.random.split(key)[0],
        }, 3

    args = (
        {"x": floats(rows, 2, 3), "on": floats(rows) > 0},
        jax.random.split(jax.random.key(0), rows),
    )
    scale = np.arange(rows, dtype=np.float64)
    got, want = headrace.lane_map(fn)(*args, scale=scale), jax.jit(jax.vmap(fn))(*args, scale=scale)
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert isinstance(a, jax.Array)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert (a == b).all()


def test_one_trace_serves_every_batch_length():
    traces = []
    double = headrace.lane_map(lambda x: traces.append(1) or 2 * x)
    assert [double(np.ones(n)).sum() for n in (3, 50, 1)] == [6, 100, 2]
    assert len(traces) == 1


def test_unsupported_operation_names_the_primitive_and_the_users_line():
    def fn(x):
        return jnp.fft.fft(x).real

    line = inspect.getsourcelines(fn)[1] + 1
    with pytest.raises(headrace.UnsupportedOperation, match=rf"`\w+` at .*test_mapping.py:{line}"):
        headrace.lane_map(fn)(floats(3, 4))


def test_a_huge_program_is_refused_before_it_is_built():
    with pytest.raises(headrace.UnsupportedOperation, match=r"`dot_general`.*a program of over"):
        headrace.lane_map(lambda x: x @ x)(floats(1, 400, 400))


@pytest.mark.parametrize("args", [(), (1.0,), (np.ones(2), np.ones(3))])
def test_arguments_without_one_leading_axis_are_refused(args):
    with pytest.raises(ValueError, match="share a leading axis"):
        headrace.lane_map(lambda *x: x)(*args)


def test_it_says_that_it_cannot_be_traced():
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(headrace.lane_map(jnp.sin))(floats(3))


def test_a_kernel_that_disagrees_gives_way_to_xla():
    with pytest.warns(UserWarning, match="using XLA"):
        assert np.isnan(headrace.lane_map(lambda x: 0 * x)(np.float32([np.nan]))).all()
