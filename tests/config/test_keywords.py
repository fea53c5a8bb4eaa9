"""How `env_args` are read, and how new ones go over old ones."""

from pathlib import Path

import numpy as np
import pytest

from headrace import BadInput
from headrace.config import loader
from tests.config.helpers import resolve


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("a={b={c=1}, d=2},e=3", {"a": {"b": {"c": 1}, "d": 2}, "e": 3}),
        ("a=[{b=1, c=2}]", {"a": [{"b": 1, "c": 2}]}),
        (r'a="x\", b=1"', {"a": 'x", b=1'}),
        ("a=1\nb=2\n", {"a": 1, "b": 2}),
        ("a = 1, b = two words", {"a": 1, "b": "two words"}),
        ("a=1,reward/pose=2,max-speed=3", {"a": 1, "reward/pose": 2, "max-speed": 3}),
        ("a=1#2,b=it's", {"a": "1#2", "b": "it's"}),
        ("a=1,2,b=3", {"a": [1, 2], "b": 3}),
        ('{"a": 1},b=2', {"a": 1, "b": 2}),
        ("{'a': True}", {"a": True}),
        (
            {"a": np.float32(0.5), "b": np.arange(2), "c": Path("x")},
            {"a": 0.5, "b": [0, 1], "c": "x"},
        ),
    ],
)
def test_each_keyword_gets_its_own_value(given, expected):
    assert resolve(env_args=given).env_args == expected


@pytest.mark.parametrize(
    ("text", "way_out"),
    [
        ("a=[1,2,b=3", "Close the bracket"),
        ("a='x,b=3", "Close the quote"),
        ("a=,b=3", "Give a a value"),
        ("a=[left,right]", "put each word in quotes"),
        ("a=None", "None cannot be stored"),
    ],
)
def test_text_that_would_be_misread_is_refused(text, way_out):
    with pytest.raises(BadInput, match=way_out):
        resolve(env_args=text)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": 1, "b": 2}, {"b": 3}, {"a": 1, "b": 3}),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 3}}, {"a": {"b": 3, "c": 2}}),
        ({"a": {"b": 1, "c": 2}}, {"a.b": 3}, {"a": {"b": 3, "c": 2}}),
        ({"a.b": 1, "a.c": 2}, {"a": {"b": 3}}, {"a.c": 2, "a": {"b": 3}}),
    ],
)
def test_new_keywords_go_over_old_ones(old, new, expected):
    assert loader.over({"env_args": old}, {"env_args": new}) == {"env_args": expected}


@pytest.mark.parametrize(
    ("env", "expected"),
    [(None, {"a": 1, "b": 2}), ("moved.py:Arm", {"a": 1, "b": 2}), ("ant", {"b": 2})],
)
def test_flags_go_over_a_files_keywords_unless_they_name_another_env(tmp_path, env, expected):
    (tmp_path / "a.toml").write_text('env = "arm.py:Arm"\n[env_args]\na = 1')
    assert resolve(tmp_path / "a.toml", env=env, env_args="b=2").env_args == expected
