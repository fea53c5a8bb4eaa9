"""The keywords of `env_args`: how their text is read, and how new ones go over old ones."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

_KEY = re.compile(r"([\w./-]+)\s*=")
_SEPARATORS = re.compile(r"[,\s]*")
_QUOTED = re.compile(r""" "(?:[^"\\]|\\.)*+" | '[^']*' """, re.VERBOSE | re.DOTALL)
_OPENING = "[({"
_CLOSING = "])}"
_FORM = (
    "Give keywords as a=1,b=word, each a number, text, true or false, or a list or table of those."
)


def parse(value: Any) -> dict[str, Any]:
    """The keywords in a dict, or in text. Raises ValueError with a sentence for the user."""
    import tomli_w  # late, since a bare GPU machine imports this module without it

    try:
        keywords = _from_text(value) if isinstance(value, str) else _plain(dict(value))
        # The stored config must give the same env again, so use what TOML gives back.
        return tomllib.loads(tomli_w.dumps(keywords).encode().decode())
    except _Unclear:
        raise
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise ValueError(_FORM) from None


def merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """`new` over `old`, at any depth. A dotted key is the same as the tables that it spells."""
    result = dict(old)
    for key, value in new.items():
        head, dot, rest = key.partition(".")
        if dot and isinstance(result.get(head), dict):
            result.pop(key, None)
            result[head] = merged(result[head], {rest: value})
        elif isinstance(value, dict):
            for path in flattened({key: value}).keys() - {key}:
                result.pop(path, None)
            table = result.get(key)
            result[key] = merged(table, value) if isinstance(table, dict) else value
        else:
            result[key] = value
    return result


def flattened(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The values inside all tables, by their dotted paths."""
    flat: dict[str, Any] = {}
    for key, value in keywords.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{path}": leaf for path, leaf in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def as_text(keywords: Mapping[str, Any] | None) -> str:
    """A form that is the same for the same keywords, in any order."""
    return json.dumps(keywords or {}, sort_keys=True, default=str)


class _Unclear(ValueError):
    """Text that could be read in more than one way."""


def _plain(value: Any) -> Any:
    """The value with Python's own numbers, lists and text in place of NumPy's and of paths."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def _from_text(text: str) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for item in _items(text):
        if item.startswith("{"):
            keywords = merged(keywords, _table(item))
        elif key := _KEY.match(item):
            keywords = merged(keywords, {key[1]: _value(key[1], item[key.end() :].strip())})
        else:
            raise ValueError(item)
    return keywords


def _table(text: str) -> dict[str, Any]:
    table = _literal(text)
    if not isinstance(table, dict):
        raise ValueError(text)
    return table


def _items(text: str) -> Iterator[str]:
    """Cuts the text at each comma or space that is outside quotes and brackets, before a key."""
    start = _after_separators(text, 0)
    position = start
    depth = 0
    last = "="  # the last character that is not a space
    while position < len(text):
        character = text[position]
        if character in "\"'" and (depth or last == "="):
            quoted = _QUOTED.match(text, position)
            if quoted is None:
                raise _Unclear(f"Close the quote in {text[start:][:40]}.")
            position = quoted.end()
        elif depth == 0 and (character == "," or character.isspace()):
            end = _after_separators(text, position)
            has_comma = "," in text[position:end]
            begins_item = _KEY.match(text, end) or text.startswith("{", end)
            if end == len(text) or (begins_item and (has_comma or last != "=")):
                yield text[start:position]
                start = end
            position = end
            continue
        else:
            if character in _OPENING:
                depth += 1
            elif character in _CLOSING:
                depth = max(depth - 1, 0)
            position += 1
        if not character.isspace():
            last = character
    if depth:
        raise _Unclear(f"Close the bracket in {text[start:][:40]}, or put the text in quotes.")
    if start < len(text):
        yield text[start:]


def _after_separators(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    assert separators is not None
    return separators.end()


def _value(key: str, text: str) -> Any:
    if not text:
        raise _Unclear(f"Give {key} a value.")
    value = _literal(text)
    if value is None:
        raise _Unclear(f"None cannot be stored, so leave {key} out, or make that its default.")
    return value


def _literal(text: str) -> Any:
    """The value that the text stands for in TOML, JSON or Python, or else the text itself."""
    if "#" in text and text[0] not in "\"'[({":  # a parser would take the rest for a comment
        return text
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    if text.startswith(("{", "[")):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    with suppress(ValueError, SyntaxError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(text)
    if text.startswith(("{", "[")):
        raise _Unclear(f"In {text[:40]}, put each word in quotes, and a comma between items.")
    return text
