"""The pool of memory for chunks of rows."""

import pickle

import numpy as np
import pytest

from headrace.actors.array_pool import ArrayPool


@pytest.mark.parametrize("hold", [lambda x: x[1:].T.view(np.int32)[0], pickle.PickleBuffer])
def test_memory_is_used_again_only_when_nothing_refers_to_it(hold):
    pool = ArrayPool()
    first = pool.empty(3, 4)
    address = first.ctypes.data
    held = hold(first)
    del first
    second = pool.empty(3, 4)
    assert second.ctypes.data != address
    del held
    assert pool.empty(3, 4).ctypes.data == address


def test_a_free_block_of_another_size_is_not_used():
    pool = ArrayPool()
    pool.empty(3, 4)
    assert pool.empty(5, 4).shape == (5, 4)
