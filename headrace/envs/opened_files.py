"""Notes which files an env reads while it loads, through Python or through MuJoCo."""

import builtins
import io
import os
import sys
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
    """Yields a set that gains each file as it is opened. MuJoCo counts only if it is imported."""
    opened: set[Path] = set()
    readers: list[tuple[object, str]] = [(builtins, "open"), (io, "open")]
    if mujoco := sys.modules.get("mujoco"):
        readers += [(getattr(mujoco, owner), name) for owner, name in _MUJOCO_READERS]
    with ExitStack() as stack:
        for owner, name in readers:
            noting = partial(_note_and_call, opened, getattr(owner, name))
            stack.enter_context(replaced(owner, name, noting))
        yield opened


def _note_and_call(
    opened: set[Path], reader: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Any:
    file = arguments[0] if arguments else keywords.get("file", keywords.get("filename"))
    mode = arguments[1] if len(arguments) > 1 else keywords.get("mode")
    writes = isinstance(mode, str) and "r" not in mode
    if isinstance(file, str | os.PathLike) and not writes:
        opened.add(Path(os.fsdecode(file)).absolute())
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
