"""How each algorithm acts while it trains."""

import math
from functools import partial
from typing import Any

import numpy as np

from headrace.config.settings import Settings
from headrace.core.specs import choice_to_action
from headrace.policies.exploring import Acted, Exploration
from headrace.policies.policy import Arrays, PolicySpec

_LOG_STD_RANGE = (-5.0, 1.0)


def mean_and_log_std(outputs: Any) -> tuple[Any, Any]:
    """What the outputs of SAC's policy network stand for."""
    half, (low, high) = outputs.shape[1] // 2, _LOG_STD_RANGE
    share = (1 + outputs.__array_namespace__().tanh((outputs[:, half:] + 1) / 2)) / 2
    return outputs[:, :half], low + (high - low) * share


def normal_log_density(noise: Any, log_std: Any) -> Any:
    return -(noise**2 + math.log(2 * math.pi)) / 2 - log_std


def behaviour(settings: Settings, policy_spec: PolicySpec) -> Exploration:
    """Its weights are those of `Agent.exploring`."""
    if settings.algo == "sac":
        return Exploration(policy_spec, _learned_spread)
    if settings.algo == "ppo":
        return Exploration(policy_spec, _categorical if policy_spec.choices else _gaussian)
    ladder = partial(_ladder_of_spreads, policy_spec, settings.noise_min, settings.noise_max)
    return Exploration(policy_spec, ladder)


def _learned_spread(arrays: Arrays, outputs: Any, noise: Any, ranks: Any) -> Acted:
    mean, log_std = mean_and_log_std(outputs)
    xp = mean.__array_namespace__()
    return xp.tanh(mean + xp.exp(log_std) * noise), {}


def _ladder_of_spreads(
    policy_spec: PolicySpec,
    least: float,
    most: float,
    arrays: Arrays,
    outputs: Any,
    noise: Any,
    ranks: Any,
) -> Acted:
    spread = least + (most - least) * ranks
    return (policy_spec.to_actions(outputs) + spread * noise).clip(-1, 1), {}


def _gaussian(arrays: Arrays, mean: Any, noise: Any, ranks: Any) -> Acted:
    xp, log_std = mean.__array_namespace__(), arrays["log_std"]
    draw = mean + xp.exp(log_std) * noise
    return xp.tanh(draw), {"draw": draw, "log_prob": normal_log_density(noise, log_std).sum(1)}


def _categorical(arrays: Arrays, logits: Any, noise: Any, ranks: Any) -> Acted:
    xp, logits = logits.__array_namespace__(), logits - logits.max(1, keepdims=True)
    choice = (logits + noise).argmax(1, keepdims=True)
    log_prob = xp.take_along_axis(logits, choice, axis=1)[:, 0] - xp.log(xp.exp(logits).sum(1))
    draw = choice.astype(np.float32)
    return choice_to_action(draw, logits.shape[1]), {"draw": draw, "log_prob": log_prob}
