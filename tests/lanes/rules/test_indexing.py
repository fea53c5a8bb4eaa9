"""A computed index into a large array is a load."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.lanes.harness import assert_matches_jax, compiled, floats


def indices(*shape, high):
    """Some lie outside the array, at either end."""
    return np.random.default_rng(1).integers(-high - 3, high + 3, shape, np.int32)


@pytest.mark.parametrize("width", [4, 8, 16])
def test_a_row_of_a_motion_clip_costs_the_same_however_long_the_clip_is(width):
    def reader(frames):
        clip = jnp.asarray(floats(frames, 150))
        return lambda frame: clip[frame]

    rows = indices(21, high=3000)
    short, long = (compiled(reader(frames), rows).operations for frames in (30, 3000))
    assert short == long < 200
    assert_matches_jax(reader(3000), rows, width=width)


def test_a_height_scan_reads_a_table_that_was_scaled_in_the_function():
    field = jnp.asarray(floats(256, 256))

    def scan(points):
        return jax.scipy.ndimage.map_coordinates(0.1 * field.T, list(points.T), 1, mode="nearest")

    points = 128 + 80 * floats(9, 35, 2)
    assert compiled(scan, points).operations < 35 * 100
    assert_matches_jax(scan, points)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, np.bool_])
@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_a_table_of_any_type_is_read_with_jaxs_rules_at_its_edges(dtype, mode):
    table = jnp.asarray((floats(50, 40) * 50).clip(0).astype(dtype))
    assert_matches_jax(lambda at: table.at[at[0], at[1]].get(mode=mode), indices(70, 2, high=50))


def test_an_array_of_each_envs_own_is_read_where_it_lies():
    def read(terrain, at):
        return terrain[at[0], at[1]], lax.dynamic_slice(terrain, (at[1], at[0], 1), (2, 3, 1))

    terrain, at = floats(19, 40, 30, 2), indices(19, 2, high=40)
    assert compiled(read, terrain, at).operations < 100
    assert_matches_jax(read, terrain, at)


def test_a_computed_array_is_stored_once_for_all_its_reads():
    def read(x, at):
        return (x * x + 1)[at]

    x, at = floats(19, 200), indices(19, 50, high=200)
    assert compiled(read, x, at).operations < 3 * 200 + 50 * 12
    assert_matches_jax(read, x, at)


@pytest.mark.slow
def test_a_scan_reads_its_slices_from_a_table():
    steps = jnp.asarray(floats(2000, 3))

    def filtered(x):
        return lax.scan(lambda v, step: (0.9 * v + step * x, v[0]), x, steps, reverse=True)

    assert compiled(filtered, floats(1, 3)).operations < 50
    assert_matches_jax(filtered, floats(9, 3), atol=1e-4)


def test_the_largest_few_of_many_are_found_by_a_loop_and_ties_keep_their_order():
    x = np.rint(3 * floats(19, 2, 363))
    assert compiled(lambda v: lax.top_k(v, 12), x).operations < 10_000
    assert_matches_jax(lambda v: lax.top_k(v, 12), x)
