"""How each algorithm acts while it trains, in NumPy or JAX as the observation is.

It is apart from the agents so that an actor on lanes loads no JAX, and compiles nothing.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.policy import Arrays, Design
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec, Obs, choice_to_action

Acted = tuple[Any, dict[str, Any]]  # actions in [-1, 1], and the extra fields of their rows
Behaviour = Callable[[Any, Obs, Any], Acted]  # from weights, observations and one step's noise

_LOG_STD_RANGE = (-5.0, 1.0)


def draw_noise(spec: EnvSpec, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """A Gumbel draw for each choice, or a standard normal one for each continuous action."""
    if spec.choices:
        return rng.gumbel(size=(*shape, spec.choices)).astype(np.float32)
    return rng.standard_normal((*shape, spec.action_size), np.float32)


def mean_and_log_std(outputs: Any) -> tuple[Any, Any]:
    """What the outputs of SAC's policy network stand for."""
    half, (low, high) = outputs.shape[1] // 2, _LOG_STD_RANGE
    share = (1 + outputs.__array_namespace__().tanh((outputs[:, half:] + 1) / 2)) / 2
    return outputs[:, :half], low + (high - low) * share


def normal_log_density(noise: Any, log_std: Any) -> Any:
    return -(noise**2 + math.log(2 * math.pi)) / 2 - log_std


def behaviour(settings: Settings, design: Design) -> Behaviour:
    """Its weights are those of `Agent.exploring`."""
    if settings.algo == "sac":
        return partial(_learned_spread, design)
    if settings.algo == "ppo":
        return partial(_categorical if design.choices else _gaussian, design)
    return partial(_ladder_of_spreads, design, settings.noise_min, settings.noise_max)


def _learned_spread(design: Design, arrays: Arrays, obs: Obs, noise: Any) -> Acted:
    mean, log_std = mean_and_log_std(design.outputs(arrays, obs))
    xp = mean.__array_namespace__()
    return xp.tanh(mean + xp.exp(log_std) * noise), {}


def _ladder_of_spreads(
    design: Design, least: float, most: float, arrays: Arrays, obs: Obs, noise: Any
) -> Acted:
    rungs = (np.arange(len(noise), dtype=np.float32)[:, None] + 0.5) / len(noise)
    return (design.act(arrays, obs) + (least + (most - least) * rungs) * noise).clip(-1, 1), {}


def _gaussian(design: Design, arrays: Arrays, obs: Obs, noise: Any) -> Acted:
    mean, log_std = design.outputs(arrays, obs), arrays["log_std"]
    xp = mean.__array_namespace__()
    draw = mean + xp.exp(log_std) * noise
    return xp.tanh(draw), {"draw": draw, "log_prob": normal_log_density(noise, log_std).sum(1)}


def _categorical(design: Design, arrays: Arrays, obs: Obs, noise: Any) -> Acted:
    logits = design.outputs(arrays, obs)
    xp, logits = logits.__array_namespace__(), logits - logits.max(1, keepdims=True)
    choice = (logits + noise).argmax(1, keepdims=True)
    log_prob = xp.take_along_axis(logits, choice, axis=1)[:, 0] - xp.log(xp.exp(logits).sum(1))
    draw = choice.astype(np.float32)
    return choice_to_action(draw, logits.shape[1]), {"draw": draw, "log_prob": log_prob}
