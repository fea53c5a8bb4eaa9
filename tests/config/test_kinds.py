"""Values as people write them."""

import pytest

from headrace import BadInput
from tests.config.helpers import resolve


@pytest.mark.parametrize("text", ["5e6", "5M", "5_000_000", "5000k", " 5m ", 5e6, 5_000_000])
def test_counts_as_people_write_them(text):
    assert resolve(steps=text).steps == 5_000_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("steps", bad) for bad in (0, -1, 1.5, "many", "", True, "nan", "1e999999999", [1])],
        *[("discount", bad) for bad in (1.01, float("nan"), "inf")],
        *[("policy_layers", bad) for bad in ("", "64,x", [0], 64.5, [10**6])],
        *[("seeds", bad) for bad in ("1,1", "1,-2", [], 3)],
        ("learning_rate", 0),
        ("actors", "all"),
        ("samples_per_insert", 0),
        ("in_process", "no"),
        ("device", "tpu"),
        ("env", 3),
        ("env_args", {"a": None}),
    ],
)
def test_a_bad_value_is_named(name, value):
    with pytest.raises(BadInput, match=f"^{name}: .* is not allowed"):
        resolve(**{name: value})


@pytest.mark.parametrize(
    "given",
    [
        'a=1,b.c=[2, 3.5],d=word,e="x, y=z",f=true',
        "a=1 b.c=(2,3.5) d='word' e='x, y=z' f=True",
        '{"a": 1, "b.c": [2, 3.5], "d": "word", "e": "x, y=z", "f": true}',
        {"a": 1, "b.c": (2, 3.5), "d": "word", "e": "x, y=z", "f": True},
    ],
)
def test_env_args_as_people_write_them(given):
    expected = {"a": 1, "b.c": [2, 3.5], "d": "word", "e": "x, y=z", "f": True}
    assert resolve(env_args=given).env_args == expected
