"""The parts of an observation that the policy and the critic read."""

import math

import jax
import jax.numpy as jnp

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.policies.spaces import EnvSpec, Obs

_PRIVILEGED = "privileged_state"


class Inputs:
    """Flattens observations to [B, size]: the policy's part, then what only the critic sees."""

    def __init__(self, settings: TaskSettings, spec: EnvSpec) -> None:
        policy_key = settings.policy_obs
        default_critic_key = _PRIVILEGED if _PRIVILEGED in spec.obs else policy_key
        critic_key = settings.critic_obs or default_critic_key
        _require_key("policy_obs", policy_key, spec)
        _require_key("critic_obs", critic_key, spec)
        self._keys = list(dict.fromkeys((policy_key, critic_key)))
        self.env_spec = spec
        self.policy_key = policy_key
        self.policy_size = math.prod(spec.obs[policy_key])
        self.size = sum(math.prod(spec.obs[key]) for key in self._keys)

    def flatten(self, obs: Obs) -> jax.Array:
        return jnp.concatenate([obs[key].reshape(len(obs[key]), -1) for key in self._keys], axis=1)


def _require_key(setting: str, key: str, spec: EnvSpec) -> None:
    if key not in spec.obs:
        keys = ", ".join(spec.obs)
        raise BadInput(f"{setting}: the observation has no {key!r}. Choose from {keys}.")
