"""Internal: what the algorithms are built from. Importing it loads JAX, flax and optax.

An algorithm's module reaches these names through `agents.deferred.parts`.
"""

from headrace.agents.networks.inputs import Inputs
from headrace.agents.networks.mlp import Mlp
from headrace.agents.networks.policy_network import PolicyNetwork
from headrace.agents.parts.critics import Critics, horizon, reward_scale, td_target
from headrace.agents.parts.distributions import Categorical, Gaussian, squashed_gaussian
from headrace.agents.parts.moments import OBS_CLIP, Moments
from headrace.agents.parts.optimiser import Optimiser
from headrace.agents.parts.state import NamedWeights, Params, State
from headrace.core.specs import Field, observation

__all__ = [
    "OBS_CLIP",
    "Categorical",
    "Critics",
    "Field",
    "Gaussian",
    "Inputs",
    "Mlp",
    "Moments",
    "NamedWeights",
    "Optimiser",
    "Params",
    "PolicyNetwork",
    "State",
    "horizon",
    "observation",
    "reward_scale",
    "squashed_gaussian",
    "td_target",
]
