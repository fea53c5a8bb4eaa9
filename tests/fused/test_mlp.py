"""The fused passes compute what XLA does, on any number of threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import jax
import numpy as np
import pytest

from headrace.fused.mlp import FusedMlp


def plain(x, kernels, biases, activation):
    for kernel, bias in zip(kernels[:-1], biases, strict=False):
        x = getattr(jax.nn, activation)(x @ kernel + bias)
    return x @ kernels[-1] + biases[-1]


def arguments(rows, widths):
    rng = np.random.default_rng(0)
    kernels = [rng.normal(0, shape[0] ** -0.5, shape).astype("f") for shape in pairwise(widths)]
    biases = [rng.normal(size=width).astype("f") for width in widths[1:]]
    return rng.normal(size=(rows, widths[0])).astype("f"), kernels, biases


def gradient(mlp, activation, argnums=(0, 1, 2)):
    def loss(*arguments):
        return jax.numpy.sin(mlp(*arguments, activation)).mean()

    return jax.jit(jax.value_and_grad(loss, argnums))


def assert_close(ours, theirs):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 * abs(b).max())


@pytest.mark.parametrize(
    ("rows", "widths", "activation"),
    [
        (1, (1, 1, 1), "relu"),
        (77, (5, 33, 7), "tanh"),
        (320, (35, 112, 64, 16, 51), "elu"),  # five blocks in two pieces
        (1100, (171, 128, 128, 1), "relu"),
    ],
)
def test_outputs_and_gradients_are_the_plain_ones(rows, widths, activation):
    inputs = arguments(rows, widths)
    fused = FusedMlp(2)
    assert_close(fused(*inputs, activation), plain(*inputs, activation))
    assert_close(gradient(fused, activation)(*inputs), gradient(plain, activation)(*inputs))


@pytest.mark.parametrize("argnums", [0, 1, 2])
def test_a_gradient_can_be_taken_alone(argnums):
    inputs = arguments(77, (5, 33, 7))
    ours, theirs = (gradient(mlp, "tanh", argnums)(*inputs) for mlp in (FusedMlp(1), plain))
    assert_close(ours, theirs)


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu"])
def test_a_nan_is_not_hidden(activation):
    x, kernels, biases = arguments(77, (5, 33, 7))
    x[3, 0] = np.nan
    is_nan = np.isnan(FusedMlp(1)(x, kernels, biases, activation)).any(1)
    assert np.flatnonzero(is_nan).tolist() == [3]


def test_the_numbers_do_not_depend_on_which_thread_ran_a_piece():
    inputs = arguments(1100, (171, 128, 128, 1))
    function = gradient(FusedMlp(3), "relu")

    def as_bytes(_):
        return b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(function(*inputs)))

    with ThreadPoolExecutor(3) as callers:
        assert len(set(callers.map(as_bytes, range(30)))) == 1
