"""Builds HTML safely: a plain string is always escaped, and only `Markup` is not."""

import html
import json
from collections.abc import Iterable


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """An element. Write `class_` for the attribute `class`."""
    inside = "".join(map(_escaped, children))
    pairs = "".join(
        f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def _escaped(child: object) -> str:
    return child if isinstance(child, Markup) else html.escape(str(child))


def table(headings: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scrolls")


def json_script(value: object) -> Markup:
    """JSON for the page's script to read. Each `<` is escaped, so nothing can close the element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json")
