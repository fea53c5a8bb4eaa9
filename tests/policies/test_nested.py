"""The keys of a nested observation."""

from collections import namedtuple

import numpy as np
import pytest

from headrace.policies.nested import array_at, named_arrays

Pose = namedtuple("Pose", "place turn")
TWO = np.zeros(2)
THREE = np.ones(3)


@pytest.mark.parametrize(
    ("obs", "shapes"),
    [
        (TWO, {"state": (2,)}),
        ([0.5, 1.5], {"state": (2,)}),
        ({"feet": [THREE, THREE]}, {"feet": (2, 3)}),
        ([TWO, THREE], {"0": (2,), "1": (3,)}),
        ({"arm": {"joints": (TWO, 1.0)}, "eye": None}, {"arm/joints/0": (2,), "arm/joints/1": ()}),
        ({7: Pose(TWO, TWO)}, {"7/place": (2,), "7/turn": (2,)}),
    ],
)
def test_an_arrays_key_is_its_path(obs, shapes):
    assert {key: np.shape(array) for key, array in named_arrays(obs)} == shapes


def test_a_key_finds_its_array_in_the_nested_and_in_the_flat_observation():
    obs = {"arm": {"joints": (TWO, THREE)}, "arm/tip": Pose(TWO, THREE)}
    flat = dict(named_arrays(obs))
    for key, array in flat.items():
        assert array_at(obs, key) is array
        assert array_at(flat, key) is array
    assert array_at(obs, "arm/joints/2") is None
