"""The roles of a run: their names, and the methods that each offers to the others."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import (
    BadStep,
    Checkpoint,
    ChunkReport,
    Lease,
    Piece,
    SampledRows,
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
    """The kind of a role: "actor" for "actor-3"."""
    return name.partition("-")[0]


def index_of(name: str) -> int:
    """The number of an actor or a shard: 3 for "actor-3"."""
    return int(name.partition("-")[2])


def shard_capacity(capacity: int, shards: int, index: int) -> int:
    """One shard's share of replay's capacity, in rows."""
    return len(range(index, capacity, shards))


class Role(Protocol):
    """A part of a run that has a process of its own on Ray.

    There, the step thread calls `step` in a loop, and the call thread runs the other methods for
    peers, so those must return soon. With `in_process`, one thread does both.
    """

    work_count: int  # units of work (chunks, blocks or calls) since it was built

    def step(self) -> bool:
        """Do a bounded amount of work, and return whether there was any to do."""

    def status(self) -> RoleStatus: ...


class LearnerRole(Role, Protocol):
    """Trains on blocks from replay, and gives the actors leases and weights."""

    def add_actor(self, actor: str, /) -> None:
        """Give leases to this actor from now on."""

    def remove_actor(self, actor: str, /) -> None:
        """Cancel this actor's leases, and give it no more."""

    def add_shard(self, shard: str, stats: ShardStats | None, /) -> None:
        """Draw from this shard from now on."""

    def remove_shard(self, shard: str, /) -> None:
        """Stop drawing from this shard."""

    def report(self, chunk: ChunkReport, /) -> None:
        """Count a chunk that was stored or lost, and close its lease."""

    def finish(self) -> None:
        """Stop after the block that is running."""

    def snapshot(self) -> Checkpoint:
        """The state after the last finished block. Training does not pause for it."""

    def status(self) -> LearnerStatus: ...


class ActorRole(Role, Protocol):
    """Collects one chunk for each lease, and sends it to a shard."""

    def grant(self, lease: Lease, weights: Weights | None, /) -> None:
        """Queue a lease. `weights` are the learner's newest, or None if the actor has them."""

    def first_bad_step(self) -> BadStep | None:
        """The first step that gave unusable numbers, if there has been one."""

    def status(self) -> ActorStatus: ...


class EvaluatorRole(Role, Protocol):
    """Scores policies beside the training."""

    def submit(self, ticket: int, policy: Policy, /) -> None:
        """Drop what is being played, and score this policy. `status` gives the result."""

    def status(self) -> EvaluatorStatus: ...


class ShardRole(Role, Protocol):
    """Holds a part of replay in host memory."""

    def insert(self, lease: Lease, rows: NDArray[np.float32], /) -> ShardStats | None:
        """Store the chunk that was collected under `lease`, unless it is a repeat."""

    def status(self) -> ShardStatus: ...


class QueueShardRole(ShardRole, Protocol):
    """Holds whole chunks of trajectories, and gives each out once."""

    def take(self, leases: list[Lease], /) -> list[NDArray[np.float32]]:
        """Remove these chunks, and return them."""


class RingShardRole(ShardRole, Protocol):
    """Holds the newest transitions in a ring buffer."""

    def sample(self, count: int, /) -> SampledRows:
        """Draw `count` rows with replacement. Their probabilities are within this shard."""

    def snapshot(self, since: int, most: int, /) -> tuple[Piece, int]:
        """Up to `most` rows written after the first `since`, and the next call's `since`."""

    def restore(self, piece: Piece, /) -> ShardStats:
        """Append saved rows, which may have come from shards of other sizes."""


class PrioritisedShardRole(RingShardRole, Protocol):
    """A ring buffer that draws rows by priority."""

    def set_priorities(
        self,
        ids: NDArray[np.int64],
        generations: NDArray[np.int64],
        priorities: NDArray[np.float32],
        for_new_rows: float,
        /,
    ) -> ShardStats:
        """Update the priorities of sampled rows, except those overwritten since their draw."""
