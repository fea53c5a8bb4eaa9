"""Files that are whole or absent, and the place for compiled code."""

import hashlib
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs


def write_atomically(path: Path, data: bytes) -> None:
    """Write beside `path`, flush to the disk, then rename into place."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _flush_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _flush_folder(folder: Path) -> None:
    """So that a power cut cannot keep a later rename and lose this one. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_checked(path: Path, body: bytes) -> None:
    write_atomically(path, hashlib.sha256(body).digest() + body)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote. None if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    return data[32:] if hashlib.sha256(data[32:]).digest() == data[:32] else None


def cache_folder(name: str) -> Path:
    """Raises OSError unless the folder is this user's alone: what it holds is run as code."""
    root = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
    folder = Path(root).expanduser() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")
    return folder
