"""Lets the command line select some of a script's work."""

import sys
from collections.abc import Callable, Sequence


def run_parts(*parts: Callable[[], None]) -> None:
    """Calls the functions that the command line names, or all of them if it names none."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
        print()


def is_selected(name: str, words: Sequence[str]) -> bool:
    """Whether `name` contains one of the words. With no words, every name is selected."""
    return not words or any(word in name for word in words)
