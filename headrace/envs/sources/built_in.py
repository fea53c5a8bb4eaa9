"""The envs with plain names: Brax's classic ones, and Headrace's own robot."""

from collections.abc import Callable, Iterator
from functools import partial

from headrace.config.presets import canonical_name
from headrace.config.settings import BACKENDS, TaskSettings
from headrace.core.errors import BadInput, suggestion
from headrace.envs.sources.base import RawEnv, Source, keywords_with_backend

BARKOUR = "barkour_joystick"

# Each env's backends, the default first.
BUILT_IN: dict[str, tuple[str, ...]] = {
    "ant": BACKENDS,
    BARKOUR: ("mjx",),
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


class BuiltInSource(Source):
    """Claims every plain word, so that a misspelt name gets a suggestion."""

    heading = "Built in, with their backends (the default first):"

    def claims(self, env: str) -> bool:
        return not (":" in env or env.startswith("<") or env.endswith(".py"))

    def locate(self, env: str) -> str:
        name = canonical_name(env)
        if name not in BUILT_IN:
            raise BadInput(
                f"env: {env!r} is not known.{suggestion(name, BUILT_IN)} "
                "`headrace envs` lists what there is."
            )
        return name

    def backends(self, env: str) -> tuple[str, ...] | None:
        return BUILT_IN.get(env)

    def factory(self, settings: TaskSettings) -> Callable[[], RawEnv]:
        if settings.env == BARKOUR:
            from headrace.envs.robots.barkour import BarkourJoystick

            return partial(BarkourJoystick, **(settings.env_args or {}))
        from brax import envs

        return partial(envs.get_environment, settings.env, **keywords_with_backend(settings))

    def listing(self) -> Iterator[str]:
        for name, backends in BUILT_IN.items():
            yield f"  {name:<26}{', '.join(backends) or '-'}"
