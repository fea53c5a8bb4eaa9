"""What a source of envs supplies."""

import importlib.util
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from headrace.config.pickled import Pickled
from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput

RawEnv = Any  # as Brax, Playground or Gymnasium defines one


@dataclass(frozen=True)
class Extra:
    """One of Headrace's optional installs, which a source needs."""

    name: str
    module: str  # the top-level module that it brings
    alternative: str = ""  # a clause that follows the command to install it

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None

    @property
    def how_to_install(self) -> str:
        return (
            f"{self.name} is not installed. In Headrace's checkout, run "
            f"pip install '.[{self.name}]'{self.alternative}."
        )

    def require(self, setting: str) -> None:
        """Raises `BadInput` about `setting` unless it is installed."""
        if not self.is_installed:
            raise BadInput(f"{setting}: {self.how_to_install}")


class Source(ABC):
    """A place that envs come from. In every method, `env` is the text of `--env`.

    Only `factory`, `randomizer` and `listing` may import an env library: the driver calls the rest.
    """

    heading: str  # of its part of `headrace envs`
    extra: Extra | None = None
    uses_jax = True  # if so, its envs are made inside `compat.patched`

    @abstractmethod
    def claims(self, env: str) -> bool:
        """Whether the text has this source's form. The env need not exist."""

    def locate(self, env: str) -> str:
        """The name as a run stores it. Raises `BadInput` for a name that cannot work."""
        return env

    @abstractmethod
    def backends(self, env: str) -> tuple[str, ...] | None:
        """The backends that the env runs on, the default first. None if only the env knows."""

    @abstractmethod
    def factory(self, settings: TaskSettings) -> Callable[[], RawEnv]:
        """A function that makes a new env, with `env_args`. The settings have been located."""

    def code_name(self, env: str) -> str | None:
        """The end of the name, if that is a user's `module:function` or `file.py:function`."""
        return None

    def model_file(self, env: str) -> Path | None:
        """The end of the name, if that is a user's model."""
        return None

    def randomizer(self, env: str) -> Callable[..., Any] | None:
        """The domain randomisation function that Playground registers for the env, if any."""
        return None

    @abstractmethod
    def listing(self) -> Iterator[str]:
        """The indented lines under `heading` in `headrace envs`."""


class PrefixedSource(Source):
    """A source whose envs are named `prefix:NAME`."""

    prefix: str

    def claims(self, env: str) -> bool:
        # A user's function goes by `module:name`, whatever its module is called.
        return env.startswith(f"{self.prefix}:") and not isinstance(env, Pickled)

    def without_prefix(self, env: str) -> str:
        return env.removeprefix(f"{self.prefix}:")


def keywords_with_backend(settings: TaskSettings) -> dict[str, Any]:
    """`env_args`, and `backend` if it is set."""
    keywords = dict(settings.env_args or {})
    if settings.backend:
        keywords["backend"] = settings.backend
    return keywords


def paragraph(text: str, indent: int = 2) -> str:
    """Text wrapped and indented for a listing."""
    return textwrap.indent(textwrap.fill(text, 80 - indent), " " * indent)
