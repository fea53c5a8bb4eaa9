"""Reads and writes files in a local folder or, through fsspec, in an object store.

Every failure is an `OSError`, whichever store it comes from. Within `bounded_waits`, a store that
hangs is such a failure too.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from pathlib import Path
from typing import Any, cast

from headrace.core.errors import BadInput
from headrace.system.background import BackgroundThread
from headrace.system.files import write_atomically

# A path in either kind of store. For a URL it is a `UPath`, which has the methods of a `Path` but
# cannot be given to `open` or `os`.
Place = Path

NO_ANSWER = "the store does not answer"

_BLOCK_BYTES = 4 * 2**20  # of a long file, read at a time
_SMALLEST_S3_PART = 5 * 2**20
_POLL_SECONDS = 0.1
_INSTALL_ADVICE = {"s3": "In Headrace's checkout, run pip install '.[s3]'."}


_WaitCheck = Callable[[float], None]  # is given the seconds waited so far, and may raise

_wait_check: ContextVar[_WaitCheck | None] = ContextVar("wait_check", default=None)


@contextmanager
def bounded_waits(seconds: float, check: _WaitCheck = lambda waited: None) -> Iterator[None]:
    """In this block, the calling thread gives up on any use of a store after `seconds`.

    A call into a mount that hangs cannot be interrupted, so each is made on a thread of its own.
    `check` is called again and again during a wait.
    """

    def check_wait(waited: float) -> None:
        check(waited)
        if waited > seconds:
            raise TimeoutError(errno.ETIMEDOUT, NO_ANSWER)

    token = _wait_check.set(check_wait)
    try:
        yield
    finally:
        _wait_check.reset(token)


def bounded[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Makes a function that uses a store keep to `bounded_waits`."""

    @wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        check_wait = _wait_check.get()
        if check_wait is None:
            return function(*args, **keywords)
        with closing(BackgroundThread("store")) as thread:
            reply = thread.submit(partial(function, *args, **keywords))
        waited = 0.0
        while wait([reply], _POLL_SECONDS).not_done:
            waited += _POLL_SECONDS  # not by a clock, which runs on while the process is stopped
            check_wait(waited)
        return reply.result()

    return call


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


@bounded
def read(place: Place) -> bytes:
    if is_local(place):
        return place.read_bytes()
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.cat_file(path)


@bounded
def size(place: Place) -> int:
    if is_local(place):
        return place.stat().st_size
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.size(path)


@bounded
def read_range(place: Place, start: int, stop: int) -> bytes:
    """The bytes of a file from offset `start` up to `stop`."""
    if is_local(place):
        with place.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        return filesystem.cat_file(path, start=start, end=stop)


def blocks(place: Place, stop: int) -> Iterator[bytes]:
    """The first `stop` bytes of a file, a few MB at a time."""
    for start in range(0, stop, _BLOCK_BYTES):
        yield read_range(place, start, min(stop, start + _BLOCK_BYTES))


@bounded
def exists(place: Place) -> bool:
    with _as_os_errors(place):
        return os.path.lexists(place) if is_local(place) else place.exists()


@bounded
def names(folder: Place) -> list[str]:
    """The sorted names in a folder. Empty if there is no such folder."""
    with _as_os_errors(folder), suppress(FileNotFoundError, NotADirectoryError):
        return sorted(place.name for place in folder.iterdir())
    return []


@bounded
def write(place: Place, data: bytes) -> None:
    """Replaces a file atomically: after a crash it is either whole or as it was."""
    if is_local(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(place, data)
        return
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        filesystem.pipe_file(path, data)


@bounded
def write_from(place: Place, offset: int, data: bytes) -> None:
    """In an object store, replaces all of a file from `offset` on. It is safe to repeat.

    Such a store cannot append. S3 can copy the earlier bytes by itself, if they make up a part.
    """
    filesystem, path = _filesystem_and_path(place)
    with _as_os_errors(place):
        if "s3" in filesystem.protocol and offset >= _SMALLEST_S3_PART:
            _extend_in_s3(filesystem, path, offset, data)
            return
        with tempfile.NamedTemporaryFile(prefix="headrace-upload-") as whole:
            whole.writelines(blocks(place, offset))
            whole.write(data)
            whole.flush()
            upload(Path(whole.name), place)


def _extend_in_s3(filesystem: Any, path: str, offset: int, data: bytes) -> None:
    bucket, key, _ = filesystem.split_path(path)
    file = {"Bucket": bucket, "Key": key}
    upload_id = filesystem.call_s3("create_multipart_upload", **file)["UploadId"]
    call = partial(filesystem.call_s3, UploadId=upload_id, **file)
    try:
        earlier = f"bytes=0-{offset - 1}"
        copied = call("upload_part_copy", PartNumber=1, CopySource=file, CopySourceRange=earlier)
        parts = [{"PartNumber": 1, "ETag": copied["CopyPartResult"]["ETag"]}]
        if data:
            sent = call("upload_part", PartNumber=2, Body=data)
            parts.append({"PartNumber": 2, "ETag": sent["ETag"]})
        call("complete_multipart_upload", MultipartUpload={"Parts": parts})
    except Exception:
        with suppress(Exception):  # the parts would be billed for ever
            call("abort_multipart_upload")
        raise


@bounded
def upload(file: Path, place: Place) -> None:
    """Copies a local file of any size to an object store."""
    with _as_os_errors(place):
        filesystem, path = _filesystem_and_path(place)
        filesystem.put_file(str(file), path)


@bounded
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


@bounded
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


@bounded
def has_room(folder: Place, needed_bytes: int) -> bool:
    """Whether the folder's disk has this much free. An object store always has."""
    return not is_local(folder) or shutil.disk_usage(folder).free >= needed_bytes
