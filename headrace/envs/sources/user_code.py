"""Finds a user's function by its name, and reports an exception in it as their bad input.

`setting` is the one that names the function, such as "env" or "randomize". Messages begin with it.
"""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from headrace.config.pickled import Pickled
from headrace.core.errors import BadInput, MissingFile
from headrace.envs.sources import packages
from headrace.envs.sources.user_modules import SourceLoader
from headrace.system.origins import is_users_file

_BACKEND_FOLDER = re.compile(r"(?:brax|mujoco)[/\\](spring|positional|generalized|mjx)[/\\]")
_MISSING_FEATURE = re.compile(r"support|implemented", re.IGNORECASE)


def locate(setting: str, name: str) -> str:
    """Checks a name without importing it, and gives `file.py:function` its file's full path."""
    if isinstance(name, Pickled):
        return name
    if name.startswith("<"):
        raise BadInput(
            f"{setting}: {name} was a function in a Python program, and is not stored. "
            f"Name it with --{setting} file.py:function."
        )
    where, _, function = name.rpartition(":")
    is_module = all(re.fullmatch(r"[\w-]+", part) for part in where.split("."))
    if not ((is_module or where.endswith(".py")) and function.isidentifier()):
        raise BadInput(
            f"{setting}: give file.py:function or package.module:function, not {name!r}."
        )
    if where.endswith(".py"):
        path = os.path.realpath(os.path.expanduser(where))
        if not os.path.isfile(path):
            raise MissingFile(f"{setting}: there is no file {where}.")
        where = path
    return f"{where}:{function}"


def find(setting: str, name: str) -> Callable[..., Any]:
    """Imports or unpickles the function or class that `name` stands for.

    The modules beside a file are found inside `task_files.loading`.
    """
    with as_bad_input(setting, name):
        if isinstance(name, Pickled):
            return name.load()
        where, _, attribute = name.rpartition(":")
        if where.endswith(".py"):
            module = _import_file(setting, Path(where))
        else:
            module = _import_module(setting, where)
    function = getattr(module, attribute, None)
    if not callable(function):
        raise BadInput(f"{setting}: {where} has no function or class called {attribute!r}.")
    return function


@contextlib.contextmanager
def as_bad_input(setting: str, name: str, may_exit: bool = False) -> Iterator[None]:
    """Turns an exception into `BadInput`, with the part of its traceback that is the user's.

    So it does with `sys.exit`, whose status would pass for Headrace's own, unless `may_exit`.
    """
    try:
        yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        if may_exit and isinstance(error, SystemExit):
            raise
        raise BadInput(f"{setting}: {_describe(name, error)}") from error


def _describe(name: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    backend = _first_backend(frames)
    if backend and _MISSING_FEATURE.search(repr(error)):
        return f"the model of {name} has a feature that the {backend} backend lacks: {error}"
    users_frames = [frame for frame in frames if is_users_file(frame.filename)]
    users_traceback = "".join(traceback.format_list(users_frames))
    return f"{name} raised {type(error).__name__}: {error}\n{users_traceback}".rstrip()


def _first_backend(frames: traceback.StackSummary) -> str | None:
    """The physics backend whose code the traceback enters first, if it enters any."""
    for frame in frames:
        if match := _BACKEND_FOLDER.search(frame.filename):
            return match[1]
    return None


def _import_module(setting: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):  # else the module itself lacks an import
            raise BadInput(f"{setting}: there is no module {name!r}.") from None
        raise


def _import_file(setting: str, path: Path) -> ModuleType:
    if package := packages.top_package(path):
        return _import_in_package(setting, path, package)
    name = f"headrace_env_{path.stem}"
    loader = SourceLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def _import_in_package(setting: str, path: Path, package: Path) -> ModuleType:
    spec = None if "." in package.name else importlib.util.find_spec(package.name)
    locations = spec.submodule_search_locations if spec else None
    if package not in [Path(location).resolve() for location in locations or ()]:
        raise BadInput(
            f"{setting}: {path} imports from its package, and Python cannot import that folder as "
            f"{package.name!r}: the name is another module's, or has a dot. Rename the folder."
        )
    return importlib.import_module(packages.module_name(path, package))
