"""A running kernel shares no state with its caller or with other threads."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from tests.lanes.harness import compiled, floats, on_lanes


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
