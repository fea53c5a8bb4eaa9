"""Refuses to play a saved policy in an env whose observations or actions do not fit it."""

from typing import NamedTuple

from headrace.core.errors import BadInput
from headrace.policies.policy import PolicySpec
from headrace.policies.spaces import STATE, EnvSpec


class _Spaces(NamedTuple):
    """What a policy and an env must agree on."""

    obs: dict[str, tuple[int, ...]]
    action_size: int
    choices: int | None

    @property
    def observations(self) -> str:
        if list(self.obs) == [STATE]:
            return f"{self.obs[STATE]} observations"
        return "observations " + ", ".join(f"{key} {shape}" for key, shape in self.obs.items())

    @property
    def actions(self) -> str:
        return f"{self.choices} choices" if self.choices else f"{self.action_size} actions"


def require_same_spaces(policy: PolicySpec, env: EnvSpec, env_name: str) -> None:
    """Raises `BadInput` unless the env has the keys and the actions that the policy needs."""
    if mismatch := space_mismatch(policy, env, env_name):
        raise BadInput(f"env: {mismatch}")


def space_mismatch(policy: PolicySpec, env: EnvSpec, env_name: str) -> str | None:
    """A sentence that says how the env does not fit the policy, or None if it does."""
    needed = _Spaces(policy.obs_shapes, len(policy.action_low), policy.choices)
    offered = _Spaces(env.obs, env.action_size, env.choices)
    if needed.obs.items() <= offered.obs.items() and needed.actions == offered.actions:
        return None
    return (
        f"the policy maps {needed.observations} to {needed.actions}, and {env_name} has "
        f"{offered.observations} and {offered.actions}."
    )
