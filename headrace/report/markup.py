"""HTML in which a plain string is always text."""

import html
import json
from collections.abc import Iterable
from typing import Any


class Markup(str):
    """Already HTML."""


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """Write `class_` for `class`."""
    inside = "".join(c if isinstance(c, Markup) else html.escape(str(c)) for c in children)
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(x)}"' for key, x in attributes.items())
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def table(heads: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in heads))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scrolls")


def data(value: Any, **attributes: str) -> Markup:
    """JSON for a script to read. With no `<` in it, nothing can close its element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", **attributes)
