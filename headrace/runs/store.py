"""Files in a local folder or, through fsspec, in an object store."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from headrace.core.errors import BadInput
from headrace.system.files import write_atomically

# For a URL it is a `UPath`, which has a `Path`'s methods and cannot be given to `open` or `os`.
Place = Path

_INSTALL = {"s3": "In Headrace's checkout, run pip install '.[s3]'."}


def locate(name: str | os.PathLike[str], setting: str = "") -> Place:
    text = str(name) if hasattr(name, "protocol") else os.fspath(name)
    protocol, is_url, rest = text.partition("://")
    if not is_url or protocol == "file":
        return Path(rest if is_url else text).expanduser()
    import fsspec
    from upath import UPath

    try:
        fsspec.get_filesystem_class(protocol)
        # Another process may be writing, so no listing can be trusted for long.
        return cast(Place, UPath(text.rstrip("/"), use_listings_cache=False))
    except (ImportError, ValueError) as error:
        advice = _INSTALL.get(protocol, f"{error}.")
        raise BadInput(f"{setting}{text} cannot be opened. {advice}") from None


def is_local(place: Place) -> bool:
    return not hasattr(place, "protocol")


def _remote(place: Place) -> tuple[Any, str]:
    return cast(Any, place).fs, cast(Any, place).path


@contextmanager
def reaching(place: Place) -> Iterator[None]:
    """Whatever a store's client raises becomes an OSError."""
    try:
        yield
    except (OSError, BadInput):
        raise
    except Exception as error:
        if is_local(place):
            raise
        raise OSError(f"{type(error).__name__}: {error}") from error


def reason(error: OSError) -> str:
    return (error.strerror or str(error) or type(error).__name__).rstrip(".")


def read(place: Place) -> bytes:
    if is_local(place):
        return place.read_bytes()
    with reaching(place):
        filesystem, path = _remote(place)
        return filesystem.cat_file(path)


def exists(place: Place) -> bool:
    with reaching(place):
        return os.path.lexists(place) if is_local(place) else place.exists()


def names(folder: Place) -> list[str]:
    with reaching(folder), suppress(FileNotFoundError, NotADirectoryError):
        return sorted(place.name for place in folder.iterdir())
    return []


def write(place: Place, data: bytes) -> None:
    """The file is whole or as it was, whenever the process or the machine dies."""
    if is_local(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, data)
        return
    with reaching(place):
        filesystem, path = _remote(place)
        filesystem.pipe_file(path, data)


def create(place: Place, data: bytes) -> None:
    """Of several processes that race to make the file, all but one get FileExistsError."""
    if not is_local(place):
        with reaching(place):
            filesystem, path = _remote(place)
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
    """A file or a folder. What cannot be removed now is left for a later sweep."""
    with suppress(OSError), reaching(place):
        if not is_local(place):
            filesystem, path = _remote(place)
            filesystem.rm(path, recursive=True)
        elif place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        else:
            place.unlink()


def has_room(folder: Place, size: int) -> bool:
    return not is_local(folder) or shutil.disk_usage(folder).free >= size
