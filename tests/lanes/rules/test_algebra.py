"""Solves and products use their matrices' sparsity and symmetry."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.linalg import cho_factor, cho_solve

from headrace.lanes.rules.algebra.elimination import minimum_degree
from tests.lanes.harness import assert_matches_jax, compiled, floats, on_lanes


def arrow(x):
    """The matrix of a trunk with many limbs: row 0 is linked to all, and no other rows are."""
    return jnp.diag(len(x) + x * x).at[0, 1:].set(x[1:] / 4).at[1:, 0].set(x[1:] / 4)


def test_a_trees_matrix_is_solved_in_time_linear_in_its_size():
    def solve(x):
        return cho_solve(cho_factor(arrow(x)), x)

    assert compiled(solve, floats(1, 40)).operations < 40 * 25  # in order, it takes over 20,000
    assert_matches_jax(solve, floats(9, 40))


def test_the_factor_itself_keeps_jaxs_order():
    assert_matches_jax(lambda x: jnp.linalg.cholesky(arrow(x)), floats(9, 8))


def test_a_matrix_that_is_not_positive_definite_solves_to_nan():
    assert np.isnan(on_lanes(lambda x: cho_solve(cho_factor(-arrow(x)), x), floats(3, 5))[0]).all()


def test_leaves_are_eliminated_before_their_parents():
    parents = {1: 0, 2: 1, 3: 0, 4: 3}
    ancestors = np.eye(5, dtype=bool)
    for child, parent in parents.items():
        ancestors[child] |= ancestors[parent]
    order = minimum_degree(ancestors)
    assert all(order.index(child) < order.index(parent) for child, parent in parents.items())


@pytest.mark.parametrize("active_share", [0, 0.02, 0.5, 1])
def test_a_hessian_is_right_however_many_of_its_rows_are_active(active_share):
    def hessian(jacobian, stiffness, active):
        jacobian = jnp.concatenate([jnp.eye(14), jacobian.at[:10, 5:].set(0)])
        return (jacobian.T * stiffness * active) @ jacobian

    active = np.random.default_rng(0).random((19, 74)) < active_share
    arrays = floats(19, 60, 14), floats(19, 74, seed=1), active
    assert compiled(hessian, *arrays).operations < 1000  # of the 29,000 in the plain product
    assert_matches_jax(hessian, *arrays, atol=1e-4)
