"""Imports a task's own modules as a new process would, and knows the text that they ran from.

One program may load several tasks, whose modules share names or are edited between loads. So each
load forgets the modules that the last one imported, and looks in its own folders first. A module
that the program imported by itself stays the program's: at most it is put aside during a load.

The state is the process's, as `sys.modules` is. `_lock` guards it, for the whole of a load.
"""

import importlib
import importlib.abc
import importlib.util
import struct
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

import psutil

from headrace.system.origins import is_users_file

# Headrace holds on to these, so even a user's own checkout of one is never imported again.
_LIBRARIES = ("flax", "gymnasium", "ml_collections", "mujoco_playground", "optax")


class CodeFolder(NamedTuple):
    """A folder of the user's code."""

    path: Path
    import_root: Path  # the folder that its imports start from
    is_named: bool = True  # False if it is only where a function from a program was defined


def name_within(folders: Iterable[CodeFolder], file: Path) -> str | None:
    """A file's name in a run's record, such as "robots.cart.py". None outside these folders."""
    for folder in folders:
        if file.is_relative_to(folder.path):
            return ".".join(file.relative_to(folder.import_root).parts)
    return None


@dataclass(frozen=True)
class ImportedModule:
    """One of the user's modules in `sys.modules`."""

    spec: ModuleSpec | None  # a reload gives a module a new one
    file: Path
    text: str | None  # that it ran from. None if its file had changed before it was first seen
    by_headrace: bool

    @property
    def is_outdated(self) -> bool:
        return self.text is None or self.text != _read(self.file)


class SourceLoader(SourceFileLoader):
    """Runs a module from its text. Python's bytecode cache misses an edit within one second."""

    text = ""

    def get_code(self, fullname: str) -> CodeType:
        name = name_within(_finder.folders, Path(self.path).resolve())
        if name is not None and name in _finder.pinned:
            self.text = _finder.pinned[name]
        else:
            self.text = importlib.util.decode_source(self.get_data(self.path))
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _Finder(importlib.abc.MetaPathFinder):
    """Finds the modules in the latest task's folders. Libraries keep their names.

    During a load it comes before the rest of the user's `sys.path`. Afterwards it comes last, for
    an import inside a function.
    """

    def __init__(self) -> None:
        self.folders: list[CodeFolder] = []
        self.pinned: Mapping[str, str] = {}

    @property
    def roots(self) -> list[str]:
        return [str(folder.import_root) for folder in self.folders if folder.is_named]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None and not any(map(is_users_file, path)):
            return None
        spec = PathFinder.find_spec(name, path)
        if path is None and spec is None:
            spec = PathFinder.find_spec(name, self.roots)
        elif path is None and spec and is_users_file(spec.origin or ""):
            spec = self.own_module(name) or spec
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            is_inside = name_within(self.folders, Path(spec.origin).resolve()) is not None
            if is_inside and is_users_file(spec.origin):
                spec.loader = SourceLoader(name, spec.origin)
        return spec

    def own_module(self, name: str) -> ModuleSpec | None:
        """The top-level module of this name in the task's folders. A bare folder is none."""
        spec = PathFinder.find_spec(name, self.roots)
        return spec if spec and spec.origin else None


_lock = threading.RLock()
_finder = _Finder()
_imported: dict[str, ImportedModule] = {}
_added_paths: list[str] = []  # what the user's modules have added to `sys.path` during loads


@contextmanager
def importing(folders: Sequence[CodeFolder], pinned: Mapping[str, str]) -> Iterator[None]:
    """The context of one load. A module that `pinned` names runs from that text, not its file."""
    with _lock:
        _take_stock(by_headrace=False)
        _forget_last_load(folders)
        _finder.folders = list(folders)
        _finder.pinned = pinned
        importlib.invalidate_caches()
        put_aside = {name: sys.modules.pop(name) for name in _in_the_way(folders)}
        programs = {name: _imported.pop(name) for name in put_aside}
        try:
            with _searching_first():
                yield
        finally:
            _take_stock(by_headrace=True)
            sys.modules.update(put_aside)
            _imported.update(programs)


def imported() -> dict[str, ImportedModule]:
    """The user's modules that are now imported, by name. Call it inside `importing`."""
    _take_stock(by_headrace=True)
    return dict(_imported)


@contextmanager
def _searching_first() -> Iterator[None]:
    """Puts the finder ahead of Python's own, and the task's folders on `sys.path`."""
    missing = [root for root in dict.fromkeys(_finder.roots) if root not in sys.path]
    sys.path.extend(missing)
    paths_before = list(sys.path)
    with suppress(ValueError):
        sys.meta_path.remove(_finder)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _finder)
    try:
        yield
    finally:
        sys.meta_path.remove(_finder)
        sys.meta_path.append(_finder)
        _added_paths.extend(entry for entry in sys.path if entry not in paths_before)
        _remove_from_path(missing)


def _forget_last_load(folders: Sequence[CodeFolder]) -> None:
    """Modules from outside the task's folders may be large, so they stay while nothing changes."""
    ours = {
        name: module
        for name, module in _imported.items()
        if module.by_headrace and name.partition(".")[0] not in _LIBRARIES
    }
    is_other_task = list(folders) != _finder.folders
    forgets_all = is_other_task or any(module.is_outdated for module in ours.values())
    for name, module in ours.items():
        if forgets_all or name_within(folders, module.file):
            _forget(name)
    if forgets_all:
        _remove_from_path(_added_paths)
        _added_paths.clear()


def _forget(name: str) -> None:
    del _imported[name]
    module = sys.modules.pop(name)
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules.get(parent_name)
    if parent and vars(parent).get(child) is module:
        delattr(parent, child)


def _remove_from_path(entries: Iterable[str]) -> None:
    for entry in entries:
        with suppress(ValueError):
            sys.path.remove(entry)


def _in_the_way(folders: Sequence[CodeFolder]) -> list[str]:
    """The program's modules that have the name of one of the task's, or are old copies of them."""
    if not all(folder.is_named for folder in folders):
        return []  # a function from the program goes with the program's modules
    modules = {name: module for name, module in _imported.items() if name != "__main__"}
    inside = [name for name, module in modules.items() if name_within(folders, module.file)]
    tops = set()
    if any(modules[name].is_outdated for name in inside):
        tops = {name.partition(".")[0] for name in inside}
    for name, module in modules.items():
        own = None if "." in name else _finder.own_module(name)
        if own and Path(str(own.origin)).resolve() != module.file:
            tops.add(name)
    return [name for name in modules if name.partition(".")[0] in tops]


def _take_stock(by_headrace: bool) -> None:
    """Brings `_imported` up to date. `by_headrace` says who imported those that are new."""
    known = dict(_imported)
    _imported.clear()
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})  # a lazy module must stay unloaded
        file = attributes.get("__file__")
        if not (isinstance(file, str) and file.endswith(".py") and is_users_file(file)):
            continue
        if name == "__mp_main__":  # multiprocessing's second name for the program
            continue
        spec = attributes.get("__spec__")
        if name in known and known[name].spec is spec:
            _imported[name] = known[name]
        else:
            _imported[name] = _first_sight(spec, Path(file).resolve(), by_headrace)


def _first_sight(spec: ModuleSpec | None, file: Path, by_headrace: bool) -> ImportedModule:
    if spec and isinstance(spec.loader, SourceLoader):
        return ImportedModule(spec, file, spec.loader.text, by_headrace=True)
    text = None if spec and _was_edited_since_import(spec, file) else _read(file)
    return ImportedModule(spec, file, text, by_headrace)


def _was_edited_since_import(spec: ModuleSpec, file: Path) -> bool:
    """Goes by the time and size of the source, which an import notes in its bytecode (PEP 552)."""
    if type(spec.loader) is not SourceFileLoader or sys.dont_write_bytecode:
        return False
    try:
        status = file.stat()
        flags, seconds, size = struct.unpack_from("<4xIII", Path(str(spec.cached)).read_bytes())
    except (OSError, struct.error):
        return False
    differs = flags == 0 and (seconds, size) != (int(status.st_mtime), status.st_size)
    return differs and status.st_mtime > psutil.Process().create_time()


def _read(file: Path) -> str | None:
    try:
        return importlib.util.decode_source(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
