"""A user's own env: `file.py:factory`, `package.module:factory`, or a function from Python."""

from collections.abc import Callable, Iterator
from functools import partial

from headrace.config.pickled import Pickled
from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs.sources import config_overrides, user_code
from headrace.envs.sources.base import RawEnv, Source, keywords_with_backend


class UserSource(Source):
    """Claims whatever no other source does. The factory may give a JAX env or a Gymnasium one."""

    heading = "Your own:"

    def claims(self, env: str) -> bool:
        return True

    def locate(self, env: str) -> str:
        return user_code.locate("env", env)

    def code_name(self, env: str) -> str | None:
        return env if ":" in env else None

    def backends(self, env: str) -> None:
        return None

    def factory(self, settings: TaskSettings) -> Callable[[], RawEnv]:
        import brax.envs  # noqa: F401  # so that a user's `import brax` reaches `brax.envs` too

        keywords = keywords_with_backend(settings)
        if keywords and isinstance(settings.env, Pickled) and settings.env.is_instance:
            raise BadInput(
                f"env: {settings.env} has been made already, so it cannot take "
                f"{', '.join(keywords)}. Give its class, or a function that makes it."
            )
        return partial(config_overrides.make, user_code.find("env", settings.env), keywords)

    def listing(self) -> Iterator[str]:
        yield "  file.py:factory or package.module:factory"
