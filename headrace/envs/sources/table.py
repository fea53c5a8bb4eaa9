"""The table of sources, and the functions that hand an env's name to the source that claims it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat
from headrace.envs.sources import user_code
from headrace.envs.sources.base import RawEnv, Source
from headrace.envs.sources.built_in import BuiltInSource
from headrace.envs.sources.gymnasium_registry import GymnasiumSource
from headrace.envs.sources.playground import PlaygroundSource
from headrace.envs.sources.user_env import UserSource
from headrace.envs.sources.walk import WalkSource

# A name belongs to the first source that claims it. `headrace envs` lists them in this order.
SOURCES: tuple[Source, ...] = (
    BuiltInSource(),
    PlaygroundSource(),
    GymnasiumSource(),
    WalkSource(),
    UserSource(),  # it claims every name, so it stays last
)

# The words that `randomize` takes in place of a function.
_REGISTERED = "playground"
_NONE = "none"


def source_of(env: str) -> Source:
    return next(source for source in SOURCES if source.claims(env))


def backends(env: str) -> tuple[str, ...] | None:
    """The backends that an env runs on, the default first. None for a user's env."""
    return source_of(env).backends(env)


def model_file(env: str) -> Path | None:
    """The user's model that the name ends in, if it does."""
    return source_of(env).model_file(env)


def require(extra: str, setting: str) -> None:
    """Raises `BadInput` about `setting` unless the extra of this name is installed."""
    extras = {source.extra.name: source.extra for source in SOURCES if source.extra}
    extras[extra].require(setting)


def locate[SomeSettings: TaskSettings](settings: SomeSettings) -> SomeSettings:
    """The settings with `env` and `randomize` as a run stores them, and with the env's backend.

    It refuses a name or a backend that cannot work, and imports no env library.
    """
    if settings.randomize:
        settings = replace(settings, randomize=_locate_randomizer(settings.randomize))
    source = source_of(settings.env)
    if source.extra:
        source.extra.require("env")
    env = source.locate(settings.env)
    return replace(settings, env=env, backend=_backend(env, settings.backend, source.backends(env)))


def factory(settings: TaskSettings) -> Callable[[], RawEnv]:
    """A function that makes a new raw env. An exception in the env's code becomes `BadInput`."""
    located = locate(settings)
    source = source_of(located.env)
    patches = compat.patched if source.uses_jax else nullcontext
    with patches():
        make = source.factory(located)

    def make_env() -> RawEnv:
        with user_code.as_bad_input("env", located.env), patches():
            return make()

    return make_env


def load(settings: TaskSettings) -> RawEnv:
    """One raw env. Trace its code inside `compat.patched`, as `JaxTask` does."""
    return factory(settings)()


def randomizer(settings: TaskSettings) -> Callable[..., Any] | None:
    """The function that `randomize` names, if it names one. Call it inside `compat.patched`."""
    located = locate(settings)
    if located.randomize is None:
        return None
    if located.randomize != _REGISTERED:
        return user_code.find("randomize", located.randomize)
    function = source_of(located.env).randomizer(located.env)
    if function is None:
        raise BadInput(
            f"randomize: Playground registers no randomiser for {located.env}. Name a function, "
            "as file.py:function or package.module:function."
        )
    return function


def _locate_randomizer(name: str) -> str | None:
    word = name.strip().lower()
    if word == _NONE:
        return None
    return word if word == _REGISTERED else user_code.locate("randomize", name)


def _backend(env: str, wanted: str | None, offered: tuple[str, ...] | None) -> str | None:
    if offered is None:
        return wanted
    if wanted is None:
        return offered[0] if offered else None
    if wanted not in offered:
        way_out = f"Use {' or '.join(offered)}." if offered else "Leave it out."
        raise BadInput(f"backend: {env} does not run on {wanted}. {way_out}")
    return wanted
