"""The roles of a run: their names, and the methods that each offers to the others."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import (
    BadStep,
    Block,
    Checkpoint,
    ChunkReport,
    Lease,
    Piece,
    ShardStats,
    Weights,
)
from headrace.core.status import (
    ActorStatus,
    EvaluatorStatus,
    LearnerStatus,
    RoleStatus,
    ShardStatus,
)
from headrace.policies.policy import Policy

LEARNER = "learner"
EVALUATOR = "evaluator"
ACTOR = "actor"  # these two are followed by a dash and a number
SHARD = "shard"
KINDS = (ACTOR, SHARD, LEARNER, EVALUATOR)


def kind_of(name: str) -> str:
    return name.partition("-")[0]


def index_of(name: str) -> int:
    return int(name.partition("-")[2])


class Role(Protocol):
    """One thread calls `step`. The other methods may be called from another, and return soon."""

    done: int  # pieces of work since it was built

    def step(self) -> bool:
        """Do a bounded piece of work. False if there was none to do."""

    def status(self) -> RoleStatus: ...


class LearnerRole(Role, Protocol):
    def add_actor(self, actor: str, /) -> None:
        """Give leases to this actor from now on."""

    def remove_actor(self, actor: str, /) -> None:
        """Cancel its leases."""

    def add_shard(self, shard: str, stats: ShardStats | None, /) -> None:
        """Draw from this shard from now on."""

    def remove_shard(self, shard: str, /) -> None: ...

    def report(self, chunk: ChunkReport, /) -> None:
        """Count a chunk that was stored or lost, and close its lease."""

    def finish(self) -> None:
        """Stop after the block that is running."""

    def snapshot(self) -> Checkpoint: ...

    def status(self) -> LearnerStatus: ...


class ActorRole(Role, Protocol):
    def set_weights(self, weights: Weights, /) -> None: ...

    def grant(self, lease: Lease, /) -> None: ...

    def first_bad_step(self) -> BadStep | None: ...

    def status(self) -> ActorStatus: ...


class EvaluatorRole(Role, Protocol):
    def submit(self, ticket: int, policy: Policy, /) -> None:
        """Drop what is being played, and score this policy. `status` gives the result."""

    def status(self) -> EvaluatorStatus: ...


class ShardRole(Role, Protocol):
    def insert(self, lease: Lease, rows: NDArray[np.float32], /) -> ShardStats | None:
        """Store the chunk that was collected under `lease`, unless it came before."""

    def status(self) -> ShardStatus: ...


class QueueShardRole(ShardRole, Protocol):
    def take(self, leases: list[Lease], /) -> NDArray[np.float32]:
        """Remove these chunks, and return them side by side."""


class RingShardRole(ShardRole, Protocol):
    def sample(self, count: int, /) -> Block: ...

    def snapshot(self, since: int, most: int, /) -> tuple[Piece, int]:
        """Up to `most` rows written after the first `since`, and the next call's `since`."""

    def restore(self, piece: Piece, /) -> ShardStats: ...


class PrioritisedShardRole(RingShardRole, Protocol):
    def set_priorities(
        self,
        ids: NDArray[np.int64],
        generations: NDArray[np.int64],
        priorities: NDArray[np.float32],
        for_new_rows: float,
        /,
    ) -> ShardStats: ...
