"""What an algorithm offers. It knows nothing of processes."""

from typing import Any, Literal, Protocol

from headrace.core.specs import Field
from headrace.policies.policy import Arrays, Policy, PolicySpec


class Agent(Protocol):
    reads: Literal["transitions", "trajectories"]
    extra_fields: tuple[Field, ...]  # what its behaviour adds to each row
    policy_spec: PolicySpec  # of its policy

    def init(self, key: Any) -> Any:
        """The state: every array that learning changes."""

    def update(
        self, state: Any, batch: dict[str, Any], key: Any, progress: Any
    ) -> tuple[Any, Any, dict[str, Any]]:
        """One gradient step: the new state, a priority for each row, and metrics.

        `progress` runs from 0 to 1 over the run. Rows drawn by priority come with a `weight`.
        """

    def params(self, state: Any) -> Any:
        """What actors need. The normaliser travels with the weights."""

    def networks(self, state: Any) -> Any:
        """The part of the state that another run can start from, under the same names."""

    def exploring(self, params: Any) -> Arrays:
        """The weights of its behaviour in `core.exploring`, from `params` on the host."""

    def policy(self, params: Any) -> Policy:
        """The deterministic policy, from `params` on the host."""


class TrajectoryAgent(Agent, Protocol):
    def prepare(self, state: Any, trajectories: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """From a block's [T, N] fields, the [T x N] columns that its batches are taken from."""
