"""Finds state that a JAX env keeps on itself, which a traced `reset` or `step` cannot carry."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.core import Tracer

from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.contract import BrokenContract
from headrace.lanes.program import Program

Numbers = dict[tuple[int, str], Any]  # by the env's depth among its wrappers, and by a name

_WAY_OUT = "Keep it in state.info."


def own_numbers(env: RawEnv) -> Numbers:
    """The numbers and arrays that are attributes of the env, or of an env inside it.

    Brax's own classes are left out, since `fast` counts its traces on purpose.
    """
    layers: list[RawEnv] = []
    while hasattr(env, "__dict__") and not any(env is layer for layer in layers):
        layers.append(env)
        env = vars(env).get("env")
    return {
        (depth, f"self.{name}"): value
        for depth, layer in enumerate(layers)
        if not type(layer).__module__.startswith("brax.")
        for name, value in vars(layer).items()
        if isinstance(value, int | float | np.number | np.ndarray | jax.Array)
    }


def refuse_leaks(program: Program, method: str, held: Numbers) -> None:
    """Refuses a trace that read an array of an earlier one. The env `held` these before it."""
    leaks = [value for value in program.jaxpr.consts if isinstance(value, Tracer)]
    if not leaks:
        return
    names = (name for (_, name), value in held.items() if value is leaks[0])
    raise BrokenContract(
        f"{method} reads {next(names, 'an array')}, which an earlier call left outside the state. "
        f"That cannot be done under jax.jit. {_WAY_OUT}"
    )


def frozen_attributes(before_step: Numbers, after_step: Numbers) -> Iterator[str]:
    """A warning for each attribute that the trace of `step` changed."""
    for key, old in before_step.items():
        if _differs(old, after_step.get(key, old)):
            _, name = key
            yield (
                f"The env's step changes {name}, and no later step sees that change, as under "
                f"jax.jit. {_WAY_OUT}"
            )


def _differs(old: Any, new: Any) -> bool:
    if old is new or isinstance(old, Tracer):  # a step that read such an array has been refused
        return False
    return isinstance(new, Tracer) or not np.array_equal(old, new)
