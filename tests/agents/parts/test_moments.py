"""Running means and variances."""

import jax
import numpy as np
import pytest

from headrace.agents.parts.moments import Moments


def test_moments_of_batches_equal_those_of_the_rows_that_count():
    rng = np.random.default_rng(0)
    add = jax.jit(Moments.add)
    data = rng.normal(1000, 2, (30, 64, 3)) + np.arange(30)[:, None, None]
    counted = rng.random((30, 64)) < np.linspace(0, 1, 30)[:, None]  # none of the first batch
    masked = whole = Moments.empty(3)
    for batch, mask in zip(np.float32(data), np.float32(counted), strict=True):
        masked = add(masked, batch * mask[:, None], mask)
        whole = add(whole, batch)
    for got, rows in ((masked, data[counted]), (whole, data.reshape(-1, 3))):
        np.testing.assert_allclose(got.mean, rows.mean(0), rtol=1e-6)
        np.testing.assert_allclose(got.std, rows.std(0), rtol=1e-4)


@pytest.mark.parametrize("rows", [100, 8191])
def test_a_small_offset_in_an_input_that_never_varied_stays_small(rows):
    constants = np.float32([0, 1e-9, 0.1, 1, -9.81, 1234.567, 101325.3])
    batch = np.tile(constants, (rows, 1))
    mask = np.float32(np.arange(rows) % 7 > 0)
    add = jax.jit(Moments.add)
    moments = jax.device_get(add(add(Moments.empty(len(constants)), batch), batch, mask))
    assert moments.is_constant.all()
    assert abs(moments.normalise(constants + 0.001)).max() < 0.0011


def test_an_input_that_varies_little_is_still_standardised():
    rng = np.random.default_rng(0)
    batch = np.float32(rng.normal([0, 0, 1000], [1e-3, 1e-4, 0.1], (100, 3)))
    moments = jax.device_get(jax.jit(Moments.add)(Moments.empty(3), batch))
    assert not moments.is_constant.any()
    np.testing.assert_array_equal(moments.scale, moments.std)
