"""Whatever a parser of ours is given, it gives a value or refuses with `BadInput`."""

import json
from contextlib import suppress

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from headrace import BadInput
from headrace.config import keywords, loader, toml_file
from headrace.config.settings import SETTINGS, Settings
from headrace.envs import sources
from headrace.envs.sources.code_folders import code_folders

LONG = 200_000  # characters. A parser that is not linear would not finish


def texts_of(*pieces):
    """Text made of the pieces that mean something to a parser, and a few that do not."""
    odd = ["\0", "\n", "\xa0", "\udce9", "\u0663", "\u00b2", "\ufeff"]
    return st.lists(st.sampled_from([*pieces, *odd]), max_size=10).map("".join)


NUMBERS = texts_of(*"0019.,_-+ ekMG", "inf", "nan", "auto", "9" * 40, "e99", "e-99")
KEYWORDS = texts_of(*"ab1.=,=, '\"\\#:[]{}()-", "a=", "true", "None", "1e999", "1j", "...")
ENV_NAMES = texts_of(*":./~<> -", "ant", "make", ".py", "gymnasium:", "playground:", "x" * 300)
LINES = texts_of(*"=\n[]{}\"'.,# 1\r", "env", "steps = ", "env_args", "[env_args]\n", "5M", "true")
VALUES = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a=, '\"\\#[{é", max_size=5),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from("xy"), values),
    max_leaves=5,
)


@settings(max_examples=50)
@given(NUMBERS)
@example("1" * 5000)
@example("1e" + "9" * 5000)
def test_every_setting_takes_or_refuses_any_number(text):
    for name in SETTINGS:
        with suppress(BadInput):
            loader.clean({name: text})


@given(st.integers(1, 10**13), st.sampled_from([("", 0), ("k", 3), ("M", 6), ("G", 9)]))
def test_a_count_is_exact_with_any_suffix(count, suffix):
    letter, digits = suffix
    whole, fraction = divmod(count, 10**digits)
    text = f"{whole}.{fraction:0{digits}}"
    assert loader.clean({"steps": text + letter}) == {"steps": count}
    with pytest.raises(BadInput):
        loader.clean({"steps": f"{text}{'0' * 30}1{letter}"})


@settings(max_examples=200)
@given(KEYWORDS)
@example("a=" + "[" * LONG + "]" * LONG)
@example("a=1" + " " * LONG + "b")
@example("a=" + "-" * LONG + "1")
@example("a=" + "1," * (LONG // 10))
@example("a=" + "9" * LONG)
def test_keywords_are_refused_or_are_stored_as_they_were_read(text):
    try:
        read = loader.clean({"env_args": text})
    except BadInput:
        return
    stored = loader.to_toml(Settings(env="ant", **read)).encode()
    again = loader.clean(*toml_file.parse(stored, "config.toml"))
    assert keywords.as_text(again["env_args"]) == keywords.as_text(read["env_args"])


@given(
    st.dictionaries(st.sampled_from(["a", "b_2", "c.d"]), VALUES, min_size=1),
    st.sampled_from([",", " ", " , "]),
    st.sampled_from([repr, json.dumps]),
)
def test_keywords_come_back_as_they_were_written(expected, separator, spell):
    text = separator.join(f"{key}={spell(value)}" for key, value in expected.items())
    assume(spell is json.dumps or "\\" not in text)  # single quotes are TOML's, with no escapes
    assert loader.clean({"env_args": text}) == {"env_args": expected}


@settings(max_examples=200)
@given(ENV_NAMES)
@example("~nobody-of-this-name/env.py:make")
@example(".env:make")
@example("x" * LONG)
def test_an_env_name_is_located_or_refused(text):
    with suppress(BadInput):
        located = sources.locate(loader.resolve({"env": text}))
        list(code_folders(located))
        loader.to_toml(located).encode()


@settings(max_examples=200)
@given(LINES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("steps = " + "9" * LONG, "utf-8")
@example("steps = " + "[" * LONG, "utf-8")
@example('a = "' * (LONG // 5), "utf-8")
@example(" " * LONG + "\nstepz = 1", "utf-8")
def test_a_config_file_is_read_or_refused_by_name(text, encoding):
    try:
        loader.clean(*toml_file.parse(text.encode(encoding, "surrogatepass"), "my.toml"))
    except BadInput as error:
        assert str(error).startswith("my.toml")  # noqa: PT017
