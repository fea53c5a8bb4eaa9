"""Finding a user's function, and showing them what went wrong in it."""

import contextlib
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from headrace.config.pickled import Pickled
from headrace.core.errors import BadInput
from headrace.system.origins import is_users_file

_BACKEND = re.compile(r"(?:brax|mujoco)[/\\](spring|positional|generalized|mjx)[/\\]")


def locate(setting: str, name: str) -> str:
    """`file.py:function` with the file's full path; `package.module:function` as it is."""
    if isinstance(name, Pickled):
        return name
    if name.startswith("<"):
        raise BadInput(
            f"{setting}: {name} was a function in a Python program, and is not stored. "
            f"Name it with --{setting} file.py:function."
        )
    where, _, function = name.rpartition(":")
    if not (where and function.isidentifier()):
        raise BadInput(
            f"{setting}: give file.py:function or package.module:function, not {name!r}."
        )
    if where.endswith(".py"):
        path = Path(where).expanduser().resolve()
        if not path.is_file():
            raise BadInput(f"{setting}: there is no file {where}.")
        where = str(path)
    return f"{where}:{function}"


def find(setting: str, name: str) -> Callable[..., Any]:
    with blamed(setting, name):
        if isinstance(name, Pickled):
            return name.load()
        where, _, attribute = name.rpartition(":")
        module = _from_file(Path(where)) if where.endswith(".py") else _by_name(setting, where)
    function = getattr(module, attribute, None)
    if not callable(function):
        raise BadInput(f"{setting}: {where} has no function or class called {attribute!r}.")
    return function


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _by_name(setting: str, name: str) -> Any:
    _search(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise BadInput(f"{setting}: there is no module {name!r}.") from None
        raise


def _from_file(path: Path) -> Any:
    _search(path.parent)  # for the modules beside it
    spec: Any = importlib.util.spec_from_file_location(f"headrace_env_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def blamed(setting: str, name: str) -> Iterator[None]:
    """Turns an exception into bad input, with the part of its traceback that is the user's."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        backends = [found[1] for frame in frames if (found := _BACKEND.search(frame.filename))]
        if backends and re.search(r"(?i)support|implemented", repr(error)):
            problem = f"has a feature that the {backends[0]} backend lacks"
            raise BadInput(f"{setting}: the model of {name} {problem}: {error}") from error
        theirs = traceback.format_list([f for f in frames if is_users_file(f.filename)])
        message = f"{setting}: {name} raised {type(error).__name__}: {error}\n{''.join(theirs)}"
        raise BadInput(message.rstrip()) from error
