"""`walk:robot.xml`, a walking task on the user's model; and `walk:file.py:Class`, a subclass."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput, MissingFile
from headrace.envs.opened_files import MODEL_SUFFIXES
from headrace.envs.sources import user_code
from headrace.envs.sources.base import PrefixedSource, RawEnv


class WalkSource(PrefixedSource):
    prefix = "walk"
    heading = "Your own legged robot:"

    def claims(self, env: str) -> bool:
        """`walk:make` is a function in a user's own module of that name."""
        return super().claims(env) and not self.without_prefix(env).isidentifier()

    def model_file(self, env: str) -> Path | None:
        path = Path(self.without_prefix(env))
        return path if path.suffix.lower() in MODEL_SUFFIXES else None

    def code_name(self, env: str) -> str | None:
        return None if self.model_file(env) else self.without_prefix(env)

    def locate(self, env: str) -> str:
        name = self.without_prefix(env)
        if self.model_file(env):
            path = os.path.abspath(os.path.expanduser(name))  # a link's includes are beside it
            if not os.path.isfile(path):
                raise MissingFile(f"env: there is no file {name}.")
            return f"{self.prefix}:{path}"
        if ":" not in name:
            raise BadInput(
                "env: after walk:, give a model that ends in .xml or .urdf, or a "
                f"subclass of Walk as file.py:Class, not {name!r}."
            )
        return f"{self.prefix}:{user_code.locate('env', name)}"

    def backends(self, env: str) -> tuple[str, ...]:
        return ("mjx",)

    def factory(self, settings: TaskSettings) -> Callable[[], RawEnv]:
        keywords = settings.env_args or {}
        if model := self.model_file(settings.env):
            from headrace.envs.walking.task import Walk

            if "model" in keywords:
                raise BadInput(f"env_args: the model is {model} already. Drop model=.")
            return partial(Walk, model, **keywords)
        return partial(user_code.find("env", self.without_prefix(settings.env)), **keywords)

    def listing(self) -> Iterator[str]:
        yield "  walk:robot.xml or walk:robot.urdf"
