"""Reads a TOML file as editors and shells save it, with errors that name the line and the fix."""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace.core.errors import BadInput

MAX_BYTES = 10**6
_HINTED_CHARACTERS = 1000  # of a line, since the patterns below are slow on a long one

# Patterns of lines that are not valid TOML, each with its fix. The first that matches is given.
_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "Use straight quotes.",
    r'=\s*".*\\': "Put a path with backslashes in single quotes.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true or false in lower case.",
    r"=\s*\d[\d.]*,\d": "Write a list as [1, 2], and a number with no comma.",
    r"=\s*(#.*)?$": "Give it a value, or leave the line out.",
    r"=\s*(\d[\d._]*[a-df-zA-DF-Z]|[a-zA-Z/~]|\.+/)": 'Put text in quotes, as in "ant" or "5M".',
    r"^[^=]*:": "Write key = value.",
}


def parse(data: bytes, name: str) -> tuple[dict[str, Any], Callable[[str], str]]:
    """The file's table, and a function from a key to "NAME, line N: ", for messages about it."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over {MAX_BYTES // 10**6} MB, and cannot be a config file.")
    text = _decode(data, name)
    try:
        table = tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        raise BadInput(_explain(error, text, name)) from None
    except (ValueError, RecursionError):
        raise BadInput(f"{name} has a number that is too long, or too many brackets.") from None
    return table, partial(_origin, text, name)


def _decode(data: bytes, name: str) -> str:
    """The text with plain newlines, and without the stray characters that editors add."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}, line {line}: it is not Unicode text. Save it as UTF-8.") from None
    text = text.lstrip("\ufeff").rstrip("\x1a")
    text = re.sub(r"\r+\n?", "\n", text)
    # No-break spaces come from pasting. Those inside a value are the user's own, and stay.
    return re.sub(r"(?m)^[^=\n\"']*=?\s*", lambda start: start[0].replace("\xa0", " "), text)


def _explain(error: tomllib.TOMLDecodeError, text: str, name: str) -> str:
    """A message that quotes the line which is not valid, and suggests a fix if it can."""
    lines = text.split("\n")
    cause, _, place = str(error).rpartition(" (at ")
    if found := re.match(r"line (\d+)", place):
        number = min(int(found[1]), len(lines))
    else:  # the error is at the end of the file
        number = len(text.rstrip().split("\n"))
    line = lines[number - 1].strip()[:_HINTED_CHARACTERS]
    if "overwrite" in cause:
        cause = "its key is given twice"
        hint = ""
    else:
        hint = next((fix for pattern, fix in _HINTS.items() if re.search(pattern, line)), "")
    return f"{name}, line {number}: `{line[:80]}` is not valid TOML: {cause}. {hint}".rstrip()


def _origin(text: str, name: str, key: str) -> str:
    starts_with_key = re.compile(rf"""[\s\[]*["']?{re.escape(key)}["']?\s*[=.\]]""")
    for number, line in enumerate(text.split("\n"), 1):
        if starts_with_key.match(line):
            return f"{name}, line {number}: "
    return f"{name}: "
