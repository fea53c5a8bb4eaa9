"""From the text of `--env` to a raw Brax env."""

import contextlib
import importlib
import importlib.util
import io
import sys
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from headrace.core.errors import BadInput, suggestion
from headrace.core.settings import BACKENDS, Settings

# Each built-in env's backends, the default first.
CLASSIC: dict[str, tuple[str, ...]] = {
    "ant": BACKENDS,
    "fast": (),  # a toy with no physics
    "halfcheetah": BACKENDS,
    "hopper": BACKENDS,
    "humanoid": BACKENDS,
    "humanoidstandup": BACKENDS,
    "inverted_double_pendulum": BACKENDS,
    "inverted_pendulum": BACKENDS,
    "pusher": BACKENDS,
    "reacher": BACKENDS,
    "swimmer": ("generalized",),
    "walker2d": BACKENDS,
}


def locate(settings: Settings) -> Settings:
    """With the env's name as it is stored, and a built-in env's backend. Imports nothing."""
    env, backend = settings.env, settings.backend
    if ":" in env:
        where, _, factory = env.rpartition(":")
        if where.endswith(".py"):
            path = Path(where).expanduser().resolve()
            if not path.is_file():
                raise BadInput(f"env: there is no file {where}.")
            where = str(path)
        return replace(settings, env=f"{where}:{factory}")
    name = env.strip().lower().replace("-", "_")
    if name not in CLASSIC:
        raise BadInput(
            f"env: {env!r} is not known.{suggestion(name, CLASSIC)} Choose from "
            f"{', '.join(CLASSIC)}, or give file.py:factory."
        )
    if backend is not None and backend not in CLASSIC[name]:
        way_out = f"Use {' or '.join(CLASSIC[name])}." if CLASSIC[name] else "Leave it out."
        raise BadInput(f"backend: {name} does not run on {backend}. {way_out}")
    return replace(settings, env=name, backend=backend or next(iter(CLASSIC[name]), None))


def load(settings: Settings) -> Any:
    settings = locate(settings)
    env, backend = settings.env, settings.backend
    keywords = {} if backend is None else {"backend": backend}
    with _without_notices():
        from brax import envs

        if env in CLASSIC:
            return envs.get_environment(env, **keywords)
        where, _, name = env.rpartition(":")
        with users_code(env):
            factory = getattr(_import(where), name, None)
            if not callable(factory):
                raise BadInput(f"env: {where} has no function or class called {name!r}.")
            made = factory(**keywords)
    if not all(hasattr(made, part) for part in ("reset", "step", "action_size")):
        raise BadInput(f"env: {env} gave a {type(made).__name__}, which is not a Brax env.")
    return made


def _import(where: str) -> Any:
    if not where.endswith(".py"):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            return importlib.import_module(where)
        except ModuleNotFoundError as error:
            if f"{where}.".startswith(f"{error.name}."):
                raise BadInput(f"env: there is no module {where!r}.") from None
            raise
    path = Path(where)
    if str(path.parent) not in sys.path:  # for the modules beside it
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"headrace_env_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def users_code(env: str) -> Iterator[None]:
    """Turns an exception in an env's own code into bad input that names the line."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        ours = str(Path(__file__).parents[1])
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith((ours, "<"))]
        theirs = [f for f in theirs if "site-packages" not in f.filename]
        theirs = [f for f in theirs if f.filename != contextlib.__file__]
        line = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        raise BadInput(f"env: {env} raised {type(error).__name__}{line}: {error}") from error


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """Brax and MuJoCo talk of Warp and of deprecations that a user can do nothing about."""
    with contextlib.redirect_stdout(io.StringIO()):
        import brax  # noqa: F401
        import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(warnings.warn)  # else it also writes MUJOCO_LOG.TXT
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Brax System|.*'settotalmass' is deprecated")
            yield
    finally:
        mujoco.set_mju_user_warning(previous)
