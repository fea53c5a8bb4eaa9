"""Reads a run's JSON files into dataclasses, and notices when one is damaged.

A file that decides what is loaded or removed is sealed: it carries a checksum of its own contents.
An index is also written twice, so that either file can stand in for the other.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from headrace.runs import store
from headrace.runs.store import Place

MANIFEST = "manifest.json"
MANIFEST_COPY = "manifest-copy.json"

_SEAL = "checksum"  # older files have none
_JSON_TYPES: dict[object, type | UnionType] = {
    int: int,
    float: int | float,
    str: str,
    list: list,
    dict: dict,
    NoneType: NoneType,
}


class Damaged(ValueError):
    """A record is not what was written."""


def parse(kind: Any, value: Any) -> Any:
    """A JSON value as the annotated type `kind`, with its dataclasses built. Raises `Damaged`."""
    container = get_origin(kind) or kind
    arguments = get_args(kind)
    if container is UnionType:
        for option in arguments:
            with suppress(Damaged):
                return parse(option, value)
        raise Damaged(f"{value!r} is not {kind}")
    if isinstance(kind, type) and is_dataclass(kind):
        return _parse_fields(kind, parse(dict, value))
    is_right_type = isinstance(value, _JSON_TYPES.get(container, object))
    if not is_right_type:
        raise Damaged(f"{value!r} is not {kind}")
    if container is list and arguments:
        return [parse(arguments[0], item) for item in value]
    if container is dict and arguments:
        return {key: parse(arguments[1], item) for key, item in value.items()}
    return value


def _parse_fields[T](kind: type[T], stored: dict[str, Any]) -> T:
    hints = get_type_hints(kind)
    try:
        return kind(**{name: parse(hints[name], value) for name, value in stored.items()})
    except (KeyError, TypeError) as error:  # a key too many, or one too few
        raise Damaged(str(error)) from None


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """The record with its checksum."""
    return record | {_SEAL: _checksum(record)}


def unsealed(stored: dict[str, Any]) -> dict[str, Any]:
    """The record without its checksum. Raises `Damaged` if it has one that differs."""
    record = dict(stored)
    if record.pop(_SEAL, None) not in (None, _checksum(record)):
        raise Damaged("its checksum differs")
    return record


def write_sealed(path: Place, record: dict[str, Any]) -> None:
    store.write(path, json.dumps(sealed(record), indent=2).encode() + b"\n")


def read_sealed[T](
    path: Place, kind: type[T], check: Callable[[T], None] = lambda record: None
) -> T:
    """Raises `Damaged`, or `OSError`. `check` is for a file from before seals, and may raise."""
    try:
        stored = parse(dict, json.loads(store.read(path)))
    except ValueError as error:
        raise Damaged(str(error)) from None
    record = _parse_fields(kind, unsealed(stored))
    if _SEAL not in stored:
        check(record)
    return record


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


def write_index(folder: Place, record: dict[str, Any]) -> bool:
    """Commits a folder's manifest. Returns whether its copy was written too."""
    write_sealed(folder / MANIFEST, record)
    with suppress(OSError):
        write_sealed(folder / MANIFEST_COPY, record)
        return True
    return False


def read_index[T](folder: Place, kind: type[T], check: Callable[[T], None]) -> list[T]:
    """Those of a folder's manifest and its copy that are sound, in that order.

    Raises `OSError` if none is and the store failed, since a sound one may well be there.
    """
    sound = []
    failure = None
    for file in (MANIFEST, MANIFEST_COPY):
        try:
            sound.append(read_sealed(folder / file, kind, check))
        except (FileNotFoundError, Damaged):
            continue
        except OSError as error:
            failure = error
    if failure and not sound:
        raise failure
    return sound
