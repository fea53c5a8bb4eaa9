"""`headrace.lane_map` stands in for `jit(vmap(fn))`."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import headrace
from headrace.lanes import machine
from tests.lanes.harness import compiled, floats, on_lanes, traced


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


def test_denormals_are_flushed_inside_the_kernel_only():
    assert on_lanes(lambda x: x * x, np.float32([1e-20]))[0] == 0
    assert np.float32(1e-20) * np.float32(1e-20) > 0


def test_threads_share_a_kernel_but_not_its_scratch():
    def fn(x):
        return jax.lax.fori_loop(0, 5000, lambda _, v: v + x, x)

    kernel = compiled(fn, floats(1))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: kernel([np.full(4000, n, np.float32)])[0], range(8))
        assert [set(result) for result in results] == [{5001 * n} for n in range(8)]


@pytest.mark.parametrize(
    ("target", "elf_machine"),
    [
        (machine.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4), 183),
        (machine.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", 16), 62),
        (machine.Target("x86_64-unknown-linux-gnu", "x86-64", "", 4), 62),
    ],
)
def test_it_compiles_for_other_cpus(target, elf_machine):
    def fn(x):
        return jax.lax.while_loop(lambda v: v < 9, lambda v: jnp.exp(v) + jnp.sin(v) // 1, x)

    code = traced(fn, floats(1)).compile(target).code
    assert code[:4] == b"\x7fELF"
    assert int.from_bytes(code[18:20], "little") == elf_machine
