"""The one file that a command writes. `flag` names it, and messages begin with that."""

import os
from pathlib import Path

from headrace.config import loader
from headrace.config.kinds import Text
from headrace.core.errors import BadInput
from headrace.system.files import write_atomically


def writable_path(flag: str, text: str, *suffixes: str) -> Path:
    """The file's path. One that cannot be written is refused before any work is done."""
    if "://" in loader.parse(flag, text, Text("FILE")):
        raise BadInput(f"{flag}: {text} is a URL. Give a local file.")
    path = Path(os.path.expanduser(text))
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"{flag}: {text} must end in {' or '.join(suffixes)}.")
    if os.path.isdir(path):
        raise BadInput(f"{flag}: {text} is a folder. Give a file.")
    nearest = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"{flag}: {nearest} is not a folder that you can write to. Choose another.")
    return path


def write(flag: str, path: Path, data: bytes) -> str:
    """Writes the file, and returns a sentence that says so."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise BadInput(f"{flag}: {path} cannot be written: {error.strerror}.") from None
    return f"Wrote {path} ({len(data) / 1000:,.0f} kB)."
