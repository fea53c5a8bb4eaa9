"""Keeps envs off MJX's Warp implementation, whose physics cannot be traced."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace.core.errors import BadInput

_TAKE_IMPL = ("put_model", "make_data", "put_data")


def hide() -> None:
    """Until `reveal`, Warp cannot be imported. That saves seconds of MJX's import.

    MJX then has no Warp for good, so this is only for a process that is Headrace's own.
    """
    sys.modules.setdefault("warp", None)  # type: ignore[arg-type]


def reveal() -> None:
    """For a user's code, which may have a use for Warp."""
    if sys.modules.get("warp") is None:
        sys.modules.pop("warp", None)


@contextmanager
def replaced_by_jax() -> Iterator[None]:
    """While it is open, a model or data that is asked for with `impl="warp"` is JAX's."""
    from mujoco import mjx

    originals = {name: getattr(mjx, name) for name in _TAKE_IMPL}
    for name, function in originals.items():
        setattr(mjx, name, _on_jax(function))
    try:
        yield
    finally:
        for name, function in originals.items():
            setattr(mjx, name, function)


def _on_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _is_warp(keywords.get("impl")):
            keywords["impl"] = "jax"
        return function(*arguments, **keywords)

    return call


def refuse(env: Any, name: str) -> None:
    """An env whose model was put on Warp before Headrace loaded it is bad input."""
    model = getattr(env, "mjx_model", None)
    if _is_warp(getattr(model, "impl", None)):
        raise BadInput(
            f"env: the model of {name} is on MJX's Warp implementation, which Headrace cannot "
            'run. Set impl="jax" in its config, or in its call of mjx.put_model.'
        )


def _is_warp(impl: object) -> bool:
    return getattr(impl, "value", impl) == "warp"
