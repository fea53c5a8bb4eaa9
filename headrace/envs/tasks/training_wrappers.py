"""Takes Brax's and Playground's training wrappers off an env, and keeps the limits that they set.

With them on, a time limit would look like a termination, and its observation would be the first of
the next episode.
"""

import copy
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from headrace.envs.api import DEFAULT_EPISODE_LENGTH
from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.contract import BrokenContract, whole_number
from headrace.envs.tasks.env_state import EnvState

# Wrappers are known by name, so that Playground need not be imported.
_MODULES = ("brax.envs.wrappers.training", "mujoco_playground._src.wrapper")
_EPISODE = "EpisodeWrapper"
_BATCHING = "VmapWrapper"
_RANDOMIZING = ("DomainRandomizationVmapWrapper", "BraxDomainRandomizationVmapWrapper")
_REMOVED = (_EPISODE, _BATCHING, "AutoResetWrapper", "BraxAutoResetWrapper", "EvalWrapper")


class BareEnv(NamedTuple):
    """An env with no training wrapper, and its own limits."""

    env: RawEnv
    episode_length: int  # in steps of `env`
    action_repeat: int


def unwrap(env: RawEnv) -> BareEnv:
    """Leaves `env` as it is. A user's own wrappers stay on, wherever they are among the others."""
    layers = _layers(env)
    bare = layers.pop()
    length: int | None = None
    repeat = 1
    is_batched = False
    for wrapper in reversed(layers):
        name = _library_name(wrapper)
        if name in _RANDOMIZING:
            raise BrokenContract(
                f"a {name} holds a fixed batch of models. Leave out randomization_fn, and name "
                "the function with --randomize."
            )
        if name == _EPISODE:
            limit = whole_number("episode_length", wrapper.episode_length) * repeat
            length = min(length or limit, limit)
            repeat *= whole_number("action_repeat", wrapper.action_repeat)
            bare = bare if isinstance(bare, _StepCounter) else _StepCounter(bare)
        elif name == _BATCHING:
            is_batched = True
        elif name not in _REMOVED:
            if is_batched or repeat > 1:
                raise BrokenContract(
                    f"{type(wrapper).__name__} is outside a {_BATCHING if is_batched else _EPISODE}"
                    ", and would see other steps once that is taken off. Wrap the bare env in it."
                )
            bare = _around(bare, wrapper)
    if length is None:
        return BareEnv(bare, *_own_limits(bare))
    return BareEnv(bare, length, repeat)


def _layers(env: RawEnv) -> list[RawEnv]:
    """The env and those inside it, down to the one inside the last training wrapper."""
    layers = [env]
    while hasattr(inner := getattr(layers[-1], "env", None), "step") and inner is not layers[-1]:
        layers.append(inner)
    while len(layers) > 1 and _library_name(layers[-2]) not in (*_REMOVED, *_RANDOMIZING):
        layers.pop()
    return layers


def _library_name(wrapper: RawEnv) -> str | None:
    kind = type(wrapper)
    return kind.__name__ if kind.__module__ in _MODULES else None


def _around(inner: RawEnv, wrapper: RawEnv) -> RawEnv:
    moved = copy.copy(wrapper)
    moved.env = inner
    return moved


def _own_limits(env: RawEnv) -> tuple[int, int]:
    """The episode length and action repeat in a Playground config, or else the env's attribute.

    An attribute `action_repeat` is not read, since such an env repeats actions by itself.
    """
    config = getattr(env, "_config", None)
    length = getattr(config, "episode_length", None) or getattr(env, "episode_length", None)
    repeat = getattr(config, "action_repeat", None)
    return (
        whole_number("episode_length", length or DEFAULT_EPISODE_LENGTH),
        whole_number("action_repeat", repeat or 1),
    )


class _StepCounter:
    """Keeps the `info["steps"]` of an `EpisodeWrapper`, which the code around it may read."""

    def __init__(self, env: RawEnv) -> None:
        self.env = env
        self.unwrapped = getattr(env, "unwrapped", env)

    def reset(self, key: jax.Array) -> EnvState:
        state = self.env.reset(key)
        state.info["steps"] = jnp.zeros(())
        return state

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        state = self.env.step(state, action)
        state.info["steps"] = state.info["steps"] + 1
        return state

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)
