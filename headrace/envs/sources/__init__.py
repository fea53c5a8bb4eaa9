"""From the text of `--env` to a raw Brax, Playground or Gymnasium env."""

import contextlib
import importlib.util
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from headrace.config.pickled import Pickled
from headrace.config.presets import spelt_plainly
from headrace.config.settings import BACKENDS, TaskSettings
from headrace.core.errors import BadInput, suggestion
from headrace.envs.robots import menagerie  # noqa: F401  # TRANSITIONAL
from headrace.envs.sources import playground, user_code, warp

AnySettings = TypeVar("AnySettings", bound=TaskSettings)

BARKOUR = "barkour_joystick"

# Each built-in env's backends, the default first.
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

# Each extra's prefix: the module that it brings, and the backends of its envs.
EXTRAS: dict[str, tuple[str, tuple[str, ...]]] = {
    "playground": ("mujoco_playground", ("mjx",)),
    "gymnasium": ("gymnasium", ()),
}


def require(extra: str, setting: str = "env") -> None:
    if importlib.util.find_spec(EXTRAS[extra][0]) is None:
        robots = ", or '.[robots]' to get its robot models too" if extra == "playground" else ""
        raise BadInput(
            f"{setting}: {extra} is not installed. In Headrace's checkout, run "
            f"pip install '.[{extra}]'{robots}."
        )


def backends(env: str) -> tuple[str, ...] | None:
    """None for a user's env, which alone knows."""
    prefix, colon, _ = env.partition(":")
    if colon and prefix in EXTRAS and not isinstance(env, Pickled):
        return EXTRAS[prefix][1]
    return BUILT_IN.get(env)


def is_registered_with_gymnasium(env: str) -> bool:
    return env.startswith("gymnasium:") and backends(env) is not None


def locate(settings: AnySettings) -> AnySettings:
    """With names as they are stored, and a known env's backend. Imports nothing."""
    env, backend = settings.env, settings.backend
    if settings.randomize:
        settings = replace(settings, randomize=user_code.locate("randomize", settings.randomize))
    if not (":" in env or env.startswith("<") or env.endswith(".py")):
        env = spelt_plainly(env)
        if env not in BUILT_IN:
            raise BadInput(
                f"env: {settings.env!r} is not known.{suggestion(env, BUILT_IN)} "
                "`headrace envs` lists what there is."
            )
    if (offered := backends(env)) is None:
        return replace(settings, env=user_code.locate("env", env))
    if env not in BUILT_IN:
        require(env.partition(":")[0])
    if backend is not None and backend not in offered:
        way_out = f"Use {' or '.join(offered)}." if offered else "Leave it out."
        raise BadInput(f"backend: {env} does not run on {backend}. {way_out}")
    return replace(settings, env=env, backend=backend or next(iter(offered), None))


def factory(settings: TaskSettings) -> Callable[[], Any]:
    """A function that makes a new raw env."""
    settings = locate(settings)
    env, keywords = settings.env, dict(settings.env_args or {})
    name = env.partition(":")[2]
    make: Callable[..., Any]
    if is_registered_with_gymnasium(env):
        warp.reveal()
        import gymnasium

        if settings.episode_length:
            keywords["max_episode_steps"] = settings.episode_length
        return partial(_make, env, partial(gymnasium.make, name), keywords)

    with adapted():
        from brax import envs

        if env == BARKOUR:
            from headrace.envs.robots.barkour import BarkourJoystick

            make = BarkourJoystick
        elif env in BUILT_IN or backends(env) is None:
            make = (
                partial(envs.get_environment, env)
                if env in BUILT_IN
                else user_code.find("env", env)
            )
            keywords |= {"backend": settings.backend} if settings.backend else {}
        else:
            make = partial(playground.load, name)
    return partial(_make, env, adapted()(make), keywords)


def _make(env: str, make: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    with user_code.blamed("env", env):
        return make(**keywords)


def load(settings: TaskSettings) -> Any:
    return factory(settings)()


@contextlib.contextmanager
def adapted() -> Iterator[None]:
    """The env libraries as an env's code needs them, while it is imported, made or traced."""
    with contextlib.redirect_stdout(io.StringIO()):  # MJX says so when it has no Warp
        import brax  # noqa: F401
    from headrace.envs import compat

    warp.reveal()
    compat.accept()
    playground.adapt()
    with warp.replaced_by_jax(), _without_notices():
        yield


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """Brax and MuJoCo talk of deprecations that a user can do nothing about."""
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(warnings.warn)  # else it also writes MUJOCO_LOG.TXT
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Brax System|JAXopt|.*'settotalmass' is deprecated")
            yield
    finally:
        mujoco.set_mju_user_warning(previous)
