"""Prints results as Markdown tables, ready to be pasted into the docs."""

import statistics
from collections.abc import Collection


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(values: Collection[float], form: str) -> str:
    """The median, then the least and the most. `form` is a format specification."""
    median = format(statistics.median(values), form)
    if len(values) == 1:
        return median
    return f"{median} ({min(values):{form}} to {max(values):{form}})"


def figure(value: float) -> str:
    """A whole number, or two decimals for a float below 10."""
    if isinstance(value, float) and value < 10:
        return f"{value:,.2f}"
    return f"{value:,.0f}"
