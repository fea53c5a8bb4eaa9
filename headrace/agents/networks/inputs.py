"""The parts of an observation that the policy and the critic read."""

import math

import jax
import jax.numpy as jnp

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.policies.spaces import STATE, EnvSpec, Obs

_PRIVILEGED = "privileged_state"


class Inputs:
    """Flattens observations to [B, size]: the policy's part, then what only the critic sees."""

    def __init__(self, settings: TaskSettings, spec: EnvSpec) -> None:
        if settings.critic_obs:
            critic_keys = _selected("critic_obs", settings.critic_obs, spec)
        else:
            critic_keys = _keys_under(_PRIVILEGED, spec)
        if settings.policy_obs == STATE and not _keys_under(STATE, spec):
            policy_keys = _all_but(critic_keys + _keys_under(_PRIVILEGED, spec), spec)
        else:
            policy_keys = _selected("policy_obs", settings.policy_obs, spec)
        self._sizes = {key: math.prod(spec.obs[key]) for key in policy_keys + critic_keys}
        self.env_spec = spec
        self.policy_shapes = {key: spec.obs[key] for key in policy_keys}
        self.policy_size = sum(self._sizes[key] for key in self.policy_shapes)
        self.size = sum(self._sizes.values())
        self.unseen_keys = [key for key in spec.obs if key not in self._sizes]
        if not self.policy_size:
            raise BadInput(
                f"policy_obs: {', '.join(policy_keys)} holds no numbers, so the policy would see "
                f"nothing. Choose from {', '.join(spec.obs)}."
            )

    @property
    def positions(self) -> list[int]:
        """Where each input is among all the env's observations, flattened and joined in order."""
        ranges = {}
        start = 0
        for key, shape in self.env_spec.obs.items():
            ranges[key] = range(start, start + math.prod(shape))
            start = ranges[key].stop
        return [position for key in self._sizes for position in ranges[key]]

    def flatten(self, obs: Obs) -> jax.Array:
        columns = [obs[key].reshape(len(obs[key]), size) for key, size in self._sizes.items()]
        return jnp.concatenate(columns, axis=1)


def _keys_under(name: str, spec: EnvSpec) -> list[str]:
    """The key of this name, or else the keys nested inside it."""
    if name in spec.obs:
        return [name]
    return [key for key in spec.obs if key.startswith(f"{name}/")]


def _all_but(critic_keys: list[str], spec: EnvSpec) -> list[str]:
    """The keys that are not the critic's. If that leaves none, the policy shares them."""
    return [key for key in spec.obs if key not in critic_keys] or list(spec.obs)


def _selected(setting: str, text: str, spec: EnvSpec) -> list[str]:
    """The keys that a setting lists, in its order. One key alone may have a comma in its name."""
    names = [text] if text in spec.obs else [name.strip() for name in text.split(",")]
    keys = []
    for name in names:
        found = _keys_under(name, spec)
        if not found:
            raise BadInput(
                f"{setting}: the observation has no {name!r}. Choose from {', '.join(spec.obs)}."
            )
        keys += found
    return keys
