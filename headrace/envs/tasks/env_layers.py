"""Finds an env's optional methods among its wrappers, and says where they are written."""

import inspect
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


def place_of(method: Callable[..., Any]) -> str:
    """Names a method in a message, with its file and line."""
    function = inspect.unwrap(method)
    code = getattr(function, "__code__", None)
    if code is None:
        return repr(function)
    file = code.co_filename
    if file.startswith("<"):  # pickling hides the file from the code, and not from its globals
        file = function.__globals__.get("__file__", file)
    return f"{function.__name__} ({file}, line {code.co_firstlineno})"
