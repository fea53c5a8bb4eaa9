"""TOML as editors and shells save it, and the line that each key stands on."""

import codecs
import re
import tomllib
from collections.abc import Callable
from typing import Any

from headrace.core.errors import BadInput

MAX_BYTES = 10**6

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which begins it
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What a line that TOML refuses may look like, and the mend. The first that matches is given.
_HINTS = {
    "[\u2018\u2019\u201c\u201d]": "Use straight quotes.",
    r'=\s*".*\\': "Put a path with backslashes in single quotes.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true or false in lower case.",
    r"=\s*\d[\d.]*,\d": "Write a list as [1, 2], and a number with no comma.",
    r"=\s*(#.*)?$": "Give it a value, or leave the line out.",
    r"=\s*(\d[\d._]*[a-df-zA-DF-Z]|[a-zA-Z/~]|\.+/)": 'Put text in quotes, as in "ant" or "5M".',
    r"^[^=]*:": "Write key = value.",
}


def _text(data: bytes, name: str) -> str:
    unmarked = {b"\0": "utf-16-be"}.get(data[:1]) or {b"\0": "utf-16-le"}.get(data[1:2])
    marked = (encoding for mark, encoding in _MARKS.items() if data.startswith(mark))
    try:
        text = data.decode(next(marked, unmarked or "utf-8"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}, line {line}: it is not Unicode text. Save it as UTF-8.") from None
    text = re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    # No-break spaces come from pasting. Those inside a value are the user's own.
    return re.sub(r"(?m)^[^=\n\"']*=?\s*", lambda start: start[0].replace("\xa0", " "), text)


def parse(data: bytes, name: str) -> tuple[dict[str, Any], Callable[[str], str]]:
    """The table, and a function from a key to the start of a message about it."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over {MAX_BYTES // 10**6} MB, and cannot be a config file.")
    text = _text(data, name)
    lines = text.split("\n")
    try:
        table = tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(text.rstrip().split("\n"))
        line = lines[number - 1].strip()
        hint = next((hint for form, hint in _HINTS.items() if re.search(form, line)), "")
        if "overwrite" in cause:
            cause, hint = "its key is given twice", ""
        message = f"{name}, line {number}: `{line[:80]}` is not valid TOML: {cause}. {hint}"
        raise BadInput(message.rstrip()) from None

    def origin(key: str) -> str:
        start = re.compile(rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
        number = next((n for n, line in enumerate(lines, 1) if start.match(line)), None)
        return f"{name}, line {number}: " if number else f"{name}: "

    return table, origin
