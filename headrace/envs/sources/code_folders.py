"""Finds the folders that hold the user's code for a task. It imports none of that code."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from headrace.config.declaration import Mark
from headrace.config.pickled import Pickled
from headrace.config.settings import TaskSettings, marked
from headrace.envs.sources import packages, table
from headrace.envs.sources.user_modules import CodeFolder


class NamedCode(NamedTuple):
    """A setting whose value is `module:function` or `file.py:function`."""

    setting: str
    module_or_file: str
    function: str
    prefix: str = ""  # of the source that it is given to, such as "walk:"


def code_folders(settings: TaskSettings, marks: Mark = Mark.USER_CODE) -> Iterator[CodeFolder]:
    """Each folder of code that the located settings with these marks name."""
    for setting in marked(marks):
        value = getattr(settings, setting)
        if isinstance(value, Pickled):
            yield CodeFolder(value.folder, value.folder, is_named=False)
    for name in code_names(settings, marks):
        if name.module_or_file.endswith(".py"):
            file = Path(name.module_or_file)
            if package := packages.top_package(file):
                yield CodeFolder(package, package.parent)
            yield CodeFolder(file.parent, file.parent)
        else:
            yield from _module_folders(name.module_or_file)


def code_names(settings: TaskSettings, marks: Mark) -> Iterator[NamedCode]:
    """The settings with these marks that name a user's function by text."""
    for setting in marked(marks):
        value = getattr(settings, setting)
        is_text = value and not isinstance(value, Pickled)
        if is_text and (name := table.source_of(value).code_name(value)):
            module_or_file, _, function = name.rpartition(":")
            yield NamedCode(setting, module_or_file, function, value.removesuffix(name))


def _module_folders(module: str) -> Iterator[CodeFolder]:
    """The folders of the module's top package, or the folder of a lone module."""
    top = module.partition(".")[0]
    spec = importlib.machinery.PathFinder.find_spec(top, [*sys.path, os.getcwd()])
    if spec is None and top in sys.modules:
        spec = getattr(sys.modules[top], "__spec__", None)
    elif spec is None:
        spec = importlib.util.find_spec(top)
    if spec is None:
        return
    if spec.submodule_search_locations is not None:
        for location in spec.submodule_search_locations:
            package = Path(location).resolve()
            yield CodeFolder(package, package.parent)
    elif spec.has_location:
        folder = Path(str(spec.origin)).resolve().parent
        yield CodeFolder(folder, folder)
