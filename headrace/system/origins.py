"""Whose code a file is."""

import sysconfig
from pathlib import Path

_NOT_THEIRS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"))


def is_users_file(filename: str) -> bool:
    """False for Python's own files, installed libraries and Headrace."""
    path = Path(filename)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    ours = any(map(path.is_relative_to, _NOT_THEIRS))
    return not (installed or ours or filename.startswith("<frozen"))
