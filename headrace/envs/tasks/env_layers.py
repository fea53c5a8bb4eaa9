"""Finds an env's optional methods among its wrappers."""

from collections.abc import Callable
from typing import Any

from headrace.envs.sources.base import RawEnv

INITIAL = "initial_curriculum"
UPDATE = "update_curriculum"


def layers_of(env: RawEnv) -> list[RawEnv]:
    """The env and each env inside it, outermost first."""
    layers = [env]
    while True:
        inner = getattr(layers[-1], "__dict__", {}).get("env")
        if not hasattr(inner, "reset") or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def find_method(env: RawEnv, name: str) -> Callable[..., Any] | None:
    """The method of the outermost layer that has one. Not every wrapper passes attributes on."""
    for layer in layers_of(env):
        if callable(method := getattr(layer, name, None)):
            return method
    return None
