"""Work that `vmap` repeats is compiled once, as a loop."""

import jax
import jax.numpy as jnp

from tests.lanes.harness import assert_matches_jax, compiled, floats


def deepest(points, normal):
    """Like a collision test: it mixes, compares and indexes."""
    for _ in range(3):
        points = jnp.tanh(jnp.cross(points, normal) + points[::-1])
    depths = points @ normal
    return points[depths.argmin()], depths.min() < 0


def test_the_code_for_many_pairs_is_no_larger_than_for_a_few():
    def pairs(count):
        return floats(9, count, 4, 3), floats(9, count, 3, seed=1)

    few, many = (compiled(jax.vmap(deepest), *pairs(count)).operations for count in (60, 200))
    assert many == few
    assert_matches_jax(jax.vmap(deepest), *pairs(200), atol=1e-4)


def test_loops_nest_and_end_where_the_work_reads_across_them():
    def nearest(shapes, normal):
        points, _ = jax.vmap(deepest, (0, None))(shapes, normal)
        return jax.vmap(deepest)(shapes - points.mean(0), points)[0].sum(0)

    arrays = floats(5, 4, 50, 4, 3), floats(5, 4, 3, seed=1)
    assert compiled(jax.vmap(nearest), *arrays).operations < 10_000
    assert_matches_jax(jax.vmap(nearest), *arrays, atol=1e-3)
