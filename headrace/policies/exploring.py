"""How each algorithm acts while it trains, in NumPy or JAX as the observation is.

It is apart from the agents so that an actor on lanes loads no JAX.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec, Obs, choice_to_action
from headrace.policies.policy import Arrays, PolicySpec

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


def env_ranks(count: int) -> NDArray[np.float32]:
    """Each env's place among an actor's envs, between 0 and 1, as [N, 1]."""
    return (np.arange(count, dtype=np.float32)[:, None] + 0.5) / count


@dataclass(frozen=True)
class Exploration:
    """A behaviour that runs the policy network, and samples actions round its outputs.

    `sample(arrays, outputs, noise, ranks)` treats each env apart. For continuous actions it keeps
    to what `lanes.formulas` can trace.
    """

    policy_spec: PolicySpec
    sample: Callable[[Arrays, Any, Any, Any], Acted]

    def __call__(self, arrays: Arrays, obs: Obs, noise: Any) -> Acted:
        return self.sample(
            arrays, self.policy_spec.outputs(arrays, obs), noise, env_ranks(len(noise))
        )


def behaviour(settings: Settings, policy_spec: PolicySpec) -> Exploration:
    """Its weights are those of `Agent.exploring`."""
    if settings.algo == "sac":
        return Exploration(policy_spec, _learned_spread)
    if settings.algo == "ppo":
        return Exploration(policy_spec, _categorical if policy_spec.choices else _gaussian)
    ladder = partial(_ladder_of_spreads, policy_spec, settings.noise_min, settings.noise_max)
    return Exploration(policy_spec, ladder)


def deterministic(policy_spec: PolicySpec) -> Exploration:
    """The saved policy's behaviour, which ignores the noise."""
    return Exploration(
        policy_spec, lambda arrays, outputs, *_: (policy_spec.to_actions(outputs), {})
    )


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
