"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """A setting, env or folder that cannot be used. The command line exits with 2."""


class MissingFile(BadInput):
    """Internal: a setting names a file of the user's code that does not exist."""


class RunFailed(RuntimeError):
    """A run that started and could not finish. The command line exits with 1."""


class Crashed(RuntimeError):
    """Internal: a role crashed in a way that a restart may cure."""


class UnsupportedOperation(NotImplementedError):
    """An operation that the lane compiler cannot compile."""

    places: tuple[str, ...] = ()  # internal: the calls that led to it, as file:function


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known word. Empty if none is."""
    close = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
