"""The interface between an algorithm and the learner. An agent knows nothing of processes.

The command line reads this module, so it imports no NumPy.
"""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from headrace.core.specs import Field
    from headrace.policies.exploring import Exploration
    from headrace.policies.graph import Arrays
    from headrace.policies.policy import Policy, PolicySpec


class Reads(StrEnum):
    """What an algorithm learns from."""

    TRANSITIONS = "transitions"  # n-step transitions, sampled from a replay buffer: off-policy
    TRAJECTORIES = "trajectories"  # recent runs of consecutive steps, each served once: on-policy


class Agent(Protocol):
    """An algorithm, built for one env. It holds no arrays: its methods are pure functions.

    `state` and `params` are pytrees of the agent's own choosing.
    """

    reads: Reads

    @property
    def policy_spec(self) -> PolicySpec: ...

    @property
    def exploration(self) -> Exploration:
        """What actors run, on the weights of `exploring`."""

    @property
    def extra_fields(self) -> tuple[Field, ...]:
        """What its exploration adds to each row."""

    def init(self, key: Any) -> Any:
        """The initial state: every array that learning changes. A checkpoint saves all of it."""

    def update(
        self, state: Any, batch: dict[str, Any], key: Any, progress: Any
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Takes one gradient step. Returns the new state, each row's priority, and metrics.

        `progress` runs from 0 to 1 over the run. Rows sampled by priority come with a `weight`.
        """

    def params(self, state: Any) -> Any:
        """The part of the state that acting needs: the policy's weights and its normaliser."""

    def networks(self, state: Any) -> Any:
        """The part of the state that another run can start from, under the same names."""

    def exploring(self, params: Any) -> Arrays:
        """The weights that actors explore with, from `params` on the host."""

    def policy(self, params: Any) -> Policy:
        """The deterministic policy, from `params` on the host."""


class TrajectoryAgent(Agent, Protocol):
    """An agent that reads trajectories."""

    def prepare(self, state: Any, trajectories: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Turns a rollout's [T, N] fields into the [T x N] columns that batches are taken from."""
