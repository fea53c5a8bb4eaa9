"""`gymnasium:ID`: the envs in Gymnasium's registry."""

from collections.abc import Callable, Iterator
from functools import partial

from headrace.config.settings import TaskSettings
from headrace.envs import compat
from headrace.envs.sources.base import Extra, PrefixedSource, RawEnv, paragraph


class GymnasiumSource(PrefixedSource):
    """Passes `env_args` to `gymnasium.make`, and `episode_length` as the env's own time limit."""

    prefix = "gymnasium"
    heading = "gymnasium:ID"
    extra = Extra("gymnasium", "gymnasium")
    uses_jax = False

    def backends(self, env: str) -> tuple[str, ...]:
        return ()

    def factory(self, settings: TaskSettings) -> Callable[[], RawEnv]:
        compat.reveal_warp()
        import gymnasium

        keywords = dict(settings.env_args or {})
        if settings.episode_length:
            keywords["max_episode_steps"] = settings.episode_length
        return partial(gymnasium.make, self.without_prefix(settings.env), **keywords)

    def listing(self) -> Iterator[str]:
        yield paragraph("Any with a bounded Box of actions.")
