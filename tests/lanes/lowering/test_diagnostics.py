"""A program that is too large is refused with the lines to blame."""

import inspect

import jax.numpy as jnp
import pytest

from headrace import UnsupportedOperation
from headrace.lanes.thresholds import Thresholds
from tests.lanes.harness import compiled, floats


def test_a_refusal_names_the_line_that_costs_most_and_not_the_one_that_crosses():
    def fn(x):
        ranked = jnp.sort(x)
        return jnp.sin(ranked)

    whole = compiled(fn, floats(1, 40)).operations
    line = inspect.getsourcelines(fn)[1] + 1
    with pytest.raises(
        UnsupportedOperation, match=rf"^`sort` at \S+diagnostics.py:{line} \(\d\d%\)"
    ):
        compiled(fn, floats(1, 40), thresholds=Thresholds(max_nodes=whole - 100))
