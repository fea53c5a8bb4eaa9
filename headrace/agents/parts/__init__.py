"""Internal: what the algorithms are built from. Importing it loads JAX, flax and optax.

An algorithm's module reaches these names through `agents.deferred.parts`.
"""

from headrace.agents.networks.network import Network
from headrace.agents.networks.networks import Networks
from headrace.agents.parts.critics import Critics, horizon, reward_scale, td_target
from headrace.agents.parts.distributions import (
    Categorical,
    Gaussian,
    normal_log_density,
    squashed_gaussian,
    standard_normal,
)
from headrace.agents.parts.moments import Moments
from headrace.agents.parts.optimiser import Optimiser
from headrace.agents.parts.state import NamedWeights, State
from headrace.core.specs import observation
from headrace.policies.spaces import action_to_choice

__all__ = [
    "Categorical",
    "Critics",
    "Gaussian",
    "Moments",
    "NamedWeights",
    "Network",
    "Networks",
    "Optimiser",
    "State",
    "action_to_choice",
    "horizon",
    "normal_log_density",
    "observation",
    "reward_scale",
    "squashed_gaussian",
    "standard_normal",
    "td_target",
]
