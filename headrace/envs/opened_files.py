"""Notes which files an env reads while it loads, through Python or through MuJoCo."""

import builtins
import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from headrace.envs.compat import replaced

MODEL_SUFFIXES = (".xml", ".urdf", ".mjcf")

_MUJOCO_READERS = (
    ("MjModel", "from_xml_path"),
    ("MjModel", "from_binary_path"),
    ("MjSpec", "from_file"),
)


@contextmanager
def watching() -> Iterator[set[Path]]:
    """Yields a set that afterwards holds the files that were read, but for any that were written.

    MuJoCo is watched only if it has been imported.
    """
    read: set[Path] = set()
    written: set[Path] = set()
    started = time.time()
    readers: list[tuple[object, str]] = [(builtins, "open"), (io, "open")]
    if mujoco := sys.modules.get("mujoco"):
        readers += [(getattr(mujoco, owner), name) for owner, name in _MUJOCO_READERS]
    with ExitStack() as stack:
        for owner, name in readers:
            noting = partial(_note_and_call, read, written, getattr(owner, name))
            stack.enter_context(replaced(owner, name, noting))
        yield read
    read -= written
    read -= {file for file in read if _has_changed_since(started, file)}


def _has_changed_since(started: float, file: Path) -> bool:
    """True for a file that C code or another process has written or removed."""
    try:
        return started <= file.stat().st_mtime <= time.time()
    except (OSError, ValueError):
        return True


def _note_and_call(
    read: set[Path],
    written: set[Path],
    reader: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    file = arguments[0] if arguments else keywords.get("file", keywords.get("filename"))
    mode = arguments[1] if len(arguments) > 1 else keywords.get("mode")
    writes = isinstance(mode, str) and "r" not in mode
    if isinstance(file, str | os.PathLike):
        files = written if writes else read
        files.add(Path(os.fsdecode(file)).absolute())
    return reader(*arguments, **keywords)


def with_includes(model: Path) -> set[Path]:
    """A model's file, and the files that it includes at any depth."""
    found = {model}
    unread = [model]
    while unread:
        file = unread.pop()
        for name in _included_names(file):
            candidates = [(folder / name).resolve() for folder in (model.parent, file.parent)]
            included = next(filter(Path.is_file, candidates), None)
            if included and included not in found:
                found.add(included)
                unread.append(included)
    return found


def _included_names(file: Path) -> list[str]:
    with suppress(OSError, ElementTree.ParseError):
        elements = ElementTree.parse(file).iter()
        return [each.get("file", "") for each in elements if each.tag in ("include", "model")]
    return []
