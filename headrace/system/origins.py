"""Tells a user's own source files from those of libraries."""

import sysconfig
from functools import cache
from pathlib import Path

_LIBRARY_FOLDERS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"))


@cache
def is_users_file(filename: str) -> bool:
    """False for Python's own files, installed libraries and Headrace."""
    path = Path(filename)
    if filename.startswith("<frozen") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)
