"""How each algorithm acts while it trains, in NumPy or JAX as the observation is.

It is apart from the agents so that an actor on lanes loads no JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.specs import EnvSpec, Obs
from headrace.policies.policy import Arrays, PolicySpec

Acted = tuple[Any, dict[str, Any]]  # actions in [-1, 1], and the extra fields of their rows
Behaviour = Callable[[Any, Obs, Any], Acted]  # from weights, observations and one step's noise


def draw_noise(spec: EnvSpec, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """A Gumbel draw for each choice, or a standard normal one for each continuous action."""
    if spec.choices:
        return rng.gumbel(size=(*shape, spec.choices)).astype(np.float32)
    return rng.standard_normal((*shape, spec.action_size), np.float32)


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


def deterministic(policy_spec: PolicySpec) -> Exploration:
    """The saved policy's behaviour, which ignores the noise."""
    return Exploration(
        policy_spec, lambda arrays, outputs, *_: (policy_spec.to_actions(outputs), {})
    )
