"""Tells a user's own source files from those of libraries, and says where code is written."""

import inspect
import sysconfig
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

AGENT_PREFIX = "agent-"  # in a run's record, of the modules of its algorithm and networks

_LIBRARY_FOLDERS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"))


@cache
def is_users_file(filename: str) -> bool:
    """False for Python's own files, installed libraries and Headrace."""
    path = Path(filename)
    if filename.startswith("<frozen") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


def place_of(function: Callable[..., Any]) -> str:
    """Names a function, a method or a class in a message, with its file and line."""
    name = getattr(function, "__name__", type(function).__name__)
    written = inspect.unwrap(function)
    if inspect.isclass(written):  # a module that has been forgotten no longer has a source
        methods = [inspect.unwrap(x) for x in vars(written).values() if inspect.isfunction(x)]
        own = [x for x in methods if x.__code__.co_qualname.startswith(f"{written.__qualname__}.")]
        written = own[0] if own else written
    code = getattr(written, "__code__", None)
    if code is None:
        return name
    file = code.co_filename
    if file.startswith("<"):  # it was pickled by value
        file = written.__globals__.get("__file__", file)
    return f"{name} ({file}, line {code.co_firstlineno})"
