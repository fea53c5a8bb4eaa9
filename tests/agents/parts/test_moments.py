"""Running means and variances."""

import jax
import numpy as np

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
