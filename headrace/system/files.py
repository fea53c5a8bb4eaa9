"""Atomic and checksummed file writes, and the cache folder for compiled code."""

import hashlib
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

_DIGEST_BYTES = 32  # of SHA-256


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file that readers see whole or not at all, even after a power cut."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        _flush_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def _flush_folder(folder: Path) -> None:
    """Put the folder's renames on the disk, so that they last in order. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_checked(path: Path, body: bytes) -> None:
    """Write `body` atomically, after a checksum that `read_checked` verifies."""
    write_atomically(path, hashlib.sha256(body).digest() + body)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote. None if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    digest = data[:_DIGEST_BYTES]
    body = data[_DIGEST_BYTES:]
    return body if hashlib.sha256(body).digest() == digest else None


def cache_folder(name: str) -> Path:
    """The named folder in Headrace's cache, made if need be.

    Raises `OSError` if another user could write to it, since what it holds is run as code.
    """
    root = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
    folder = Path(root).expanduser() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")
    return folder
