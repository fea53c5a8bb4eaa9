"""An env's observations and actions, as a policy sees them."""

from dataclasses import dataclass
from typing import Any

from headrace.policies.curriculum import CurriculumSpec

Array = Any  # of NumPy, of JAX, or traced for lanes: code that takes one must work on each
Obs = dict[str, Array]  # always a dict inside Headrace; an env's plain array goes under STATE
STATE = "state"


@dataclass(frozen=True)
class EnvSpec:
    """The shapes and bounds of what an env takes and gives."""

    obs: dict[str, tuple[int, ...]]
    plain_obs: bool  # the env gives an array, not a dict
    action_size: int
    backend: str | None
    control_period: float | None  # seconds between policy decisions
    metrics: tuple[str, ...] = ()
    action_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # if not -1 and 1
    choices: int | None = None  # for one discrete action, whose bounds are its first and last
    action_shape: tuple[int, ...] | None = None  # if the env does not take a vector
    curriculum: CurriculumSpec | None = None
    kept_arrays: tuple[int, ...] = ()  # the indices of the episode's arrays that `keep_info` names
    robot: str | None = None  # of a walking task: JSON of what it takes to drive the robot


def choice_to_action(choice: Array, choices: int) -> Array:
    """Encodes a discrete choice as the middle of its equal part of [-1, 1]."""
    return (2 * choice + 1) / choices - 1


def action_to_choice(action: Array, choices: int) -> Array:
    """The inverse of `choice_to_action`."""
    return ((action + 1) / 2 * choices).astype("int32").clip(0, choices - 1)
