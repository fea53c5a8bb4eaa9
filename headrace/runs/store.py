"""Reads and writes files in a local folder or, through fsspec, in an object store.

Every failure is an `OSError`, whichever store it comes from.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from headrace.core.errors import BadInput
from headrace.system.files import write_atomically

# A path in either kind of store. For a URL it is a `UPath`, which has the methods of a `Path` but
# cannot be given to `open` or `os`.
Place = Path

_INSTALL_ADVICE = {"s3": "In Headrace's checkout, run pip install '.[s3]'."}


def locate(name: str | os.PathLike[str], setting: str = "") -> Place:
    """The path for a folder's name or a URL. `setting` goes in front of a refusal's message."""
    text = os.fspath(name) if is_local(name) else str(name)
    protocol, separator, rest = text.partition("://")
    if not separator:
        return Path(text).expanduser()
    if protocol == "file":
        return Path(rest).expanduser()
    import fsspec
    from upath import UPath

    try:
        fsspec.get_filesystem_class(protocol)
        # Another process may be writing, so no listing can be trusted for long.
        return cast(Place, UPath(text.rstrip("/"), use_listings_cache=False))
    except (ImportError, ValueError) as error:
        advice = _INSTALL_ADVICE.get(protocol, f"{error}.")
        raise BadInput(f"{setting}{text} cannot be opened. {advice}") from None


def is_local(place: object) -> bool:
    """False for a path in an object store, as `locate` returns for a URL."""
    return not hasattr(place, "protocol")


def _filesystem_and_path(place: Place) -> tuple[Any, str]:
    remote = cast(Any, place)
    return remote.fs, remote.path


@contextmanager
def _as_os_errors(place: Place) -> Iterator[None]:
    """Turns whatever an object store's client raises into an `OSError`."""
    try:
        yield
    except (OSError, BadInput):
        raise
    except Exception as error:
        if is_local(place):
            raise
        raise OSError(f"{type(error).__name__}: {error}") from error


def reason(error: OSError) -> str:
    """The error in a few words, to go inside a sentence."""
    return (error.strerror or str(error) or type(error).__name__).rstrip(".")


def read(place: Place) -> bytes:
    if is_local(place):
        return place.read_bytes()
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.cat_file(path)


def size(place: Place) -> int:
    if is_local(place):
        return place.stat().st_size
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.size(path)


def read_range(place: Place, start: int, stop: int) -> bytes:
    """The bytes of a file from offset `start` up to `stop`."""
    if is_local(place):
        with place.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.cat_file(path, start=start, end=stop)


def exists(place: Place) -> bool:
    with _as_os_errors(place):
        return os.path.lexists(place) if is_local(place) else place.exists()


def names(folder: Place) -> list[str]:
    """The sorted names in a folder. Empty if there is no such folder."""
    with _as_os_errors(folder), suppress(FileNotFoundError, NotADirectoryError):
        return sorted(place.name for place in folder.iterdir())
    return []


def write(place: Place, data: bytes) -> None:
    """Replaces a file atomically: after a crash it is either whole or as it was."""
    if is_local(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, data)
        return
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        filesystem.pipe_file(path, data)


def create(place: Place, data: bytes) -> None:
    """Writes a new file. Of several processes that race to, all but one get `FileExistsError`."""
    if not is_local(place):
        with _as_os_errors(place):
            filesystem, path = _filesystem_and_path(place)
            filesystem.pipe_file(path, data, mode="create")
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    with place.open("xb", buffering=0) as file:
        try:
            file.write(data)
            os.fsync(file.fileno())
        except OSError:
            place.unlink()
            raise


def remove(place: Place) -> None:
    """Removes a file or a folder. It never raises: what fails is left for a later sweep."""
    with suppress(OSError), _as_os_errors(place):
        if not is_local(place):
            filesystem, path = _filesystem_and_path(place)
            filesystem.rm(path, recursive=True)
        elif place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        else:
            place.unlink()


def has_room(folder: Place, needed_bytes: int) -> bool:
    """Whether the folder's disk has this much free. An object store always has."""
    return not is_local(folder) or shutil.disk_usage(folder).free >= needed_bytes
