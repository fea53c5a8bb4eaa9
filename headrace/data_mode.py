"""Transitions or trajectories: what differs in the data plane between off-policy and on-policy.

Roles are given their parts by a `DataMode`, and sizing its facts, so neither asks which it is.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from headrace.config.settings import DataSettings
from headrace.core.peers import Peers
from headrace.core.roles import ShardRole
from headrace.core.specs import (
    BlockSpec,
    Field,
    RowFormat,
    RowLayout,
    trajectory_layout,
    transition_layout,
)
from headrace.learner.lag_ledger import LagLedger
from headrace.learner.leases import LEASE_SECONDS
from headrace.learner.ledger import Ledger
from headrace.policies.spaces import EnvSpec
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.queue_reader import QueueReader
from headrace.replay_server.reader import Reader
from headrace.replay_server.sampling_reader import SamplingReader
from headrace.replay_server.shard import Shard
from headrace.system.stopwatch import Clock

if TYPE_CHECKING:  # imported late, since a bare GPU machine lacks what actors need
    from headrace.actors.builders import ChunkBuilder

_SUM_TREE_BYTES = 32  # for each row, at most
_REPLAY_CHUNKS_PER_ACTOR = 12  # an actor holds three leases, which stay within a quarter of replay


class ActorLimit(NamedTuple):
    """The most actors that the data settings can keep busy."""

    most: int  # 0 if the settings are too small even for one
    reason: str  # words that the number completes


class DataMode(ABC):
    """Supplies the parts that carry rows from the actors to the learner, and facts about them."""

    row_format: RowFormat
    block_spec: BlockSpec
    saves_replay: bool  # the shards have `snapshot` and `restore`, and their rows are worth keeping
    description: str  # follows "1M rows" in a run's opening lines; empty for uniform replay

    # For sizing.
    capacity_setting: str  # the setting that decides how many rows the shards hold
    index_bytes_per_row: int  # what a shard keeps beside each row
    shard_must_fit_chunk: bool  # a shard has a fixed capacity, which no chunk may exceed
    rows_prepared_at_once: int  # that pass through the networks together, before a block's updates
    takes_turns: bool  # the learner and the actors never work at the same time
    actor_limit: ActorLimit

    def __init__(self, settings: DataSettings) -> None:
        self._settings = settings

    def layout(self, spec: EnvSpec, extra_fields: tuple[Field, ...] = ()) -> RowLayout:
        """The layout of a stored row, with the fields that the algorithm adds."""
        return self.row_format.make_layout(spec, extra_fields)

    @abstractmethod
    def chunk_builder(self, layout: RowLayout, discount: float) -> "ChunkBuilder":
        """Make the builder that turns one actor's chunks into rows."""

    @abstractmethod
    def shard(
        self, index: int, capacity: int, width: int, rng: np.random.Generator, clock: Clock
    ) -> ShardRole:
        """Make a shard for rows of `width` words. `capacity` is its share of `replay_capacity`."""

    @abstractmethod
    def ledger_and_reader(
        self,
        incarnation: int,
        step_limit: int | None,
        peers: Peers,
        shards: int,
        rng: np.random.Generator,
        lease_seconds: float = LEASE_SECONDS,
    ) -> tuple[Ledger, Reader[Any]]:
        """Make a learner's ledger, and the reader that fetches the draws that it allows."""

    @abstractmethod
    def blocks_in_flight(self, shards: int) -> int:
        """The most blocks that are on their way to the learner or in use by it."""


def data_mode(settings: DataSettings) -> DataMode:
    """The mode of the settings' algorithm."""
    return Trajectories(settings) if settings.on_policy else Transitions(settings)


class Transitions(DataMode):
    """Off-policy data: n-step transitions in ring buffers, each sampled any number of times."""

    saves_replay = True
    capacity_setting = "replay_capacity"
    shard_must_fit_chunk = True
    rows_prepared_at_once = 0
    takes_turns = False

    def __init__(self, settings: DataSettings) -> None:
        super().__init__(settings)
        self.row_format = RowFormat(transition_layout, prefix_steps=settings.n_step - 1)
        batches = (settings.block_updates, settings.batch_size)
        self.block_spec = BlockSpec(*batches, row_axes=batches, has_weights=settings.prioritised)
        self.description = "by priority" if settings.prioritised else ""
        self.index_bytes_per_row = _SUM_TREE_BYTES if settings.prioritised else 0
        chunks = settings.replay_capacity // settings.chunk_rows
        self.actor_limit = ActorLimit(chunks // _REPLAY_CHUNKS_PER_ACTOR, "replay_capacity allows")

    def chunk_builder(self, layout: RowLayout, discount: float) -> "ChunkBuilder":
        from headrace.actors.builders import NStepBuilder

        return NStepBuilder(layout, self._settings.n_step, discount)

    def shard(
        self, index: int, capacity: int, width: int, rng: np.random.Generator, clock: Clock
    ) -> ShardRole:
        if self._settings.prioritised:
            exponent = self._settings.priority_exponent
            return PrioritisedShard(index, capacity, width, rng, exponent, clock)
        return Shard(index, capacity, width, rng, clock)

    def ledger_and_reader(
        self,
        incarnation: int,
        step_limit: int | None,
        peers: Peers,
        shards: int,
        rng: np.random.Generator,
        lease_seconds: float = LEASE_SECONDS,
    ) -> tuple[Ledger, Reader[Any]]:
        ledger = Ledger(self._settings, incarnation, step_limit, lease_seconds)
        return ledger, SamplingReader(peers, self._settings, rng, shards)

    def blocks_in_flight(self, shards: int) -> int:
        return (self._settings.prefetch + 1) * shards


class Trajectories(DataMode):
    """On-policy data: whole chunks in queues, each used in one block and in the order collected."""

    row_format = RowFormat(trajectory_layout)
    saves_replay = False
    description = "in a queue"
    capacity_setting = "max_lag"
    index_bytes_per_row = 0
    shard_must_fit_chunk = False

    def __init__(self, settings: DataSettings) -> None:
        super().__init__(settings)
        self.block_spec = BlockSpec(
            settings.block_updates,
            settings.batch_size,
            row_axes=(settings.chunk_steps, settings.block_rows // settings.chunk_steps),
            has_order=True,
        )
        self.rows_prepared_at_once = settings.block_rows
        self.takes_turns = settings.max_lag == 0
        chunks_at_once = max(1, settings.max_lag) * settings.block_rows // settings.chunk_rows
        self.actor_limit = ActorLimit(chunks_at_once, "PPO's block and max_lag allow")

    def chunk_builder(self, layout: RowLayout, discount: float) -> "ChunkBuilder":
        from headrace.actors.builders import TrajectoryBuilder

        return TrajectoryBuilder(layout, discount)

    def shard(
        self, index: int, capacity: int, width: int, rng: np.random.Generator, clock: Clock
    ) -> ShardRole:
        return QueueShard(clock)

    def ledger_and_reader(
        self,
        incarnation: int,
        step_limit: int | None,
        peers: Peers,
        shards: int,
        rng: np.random.Generator,
        lease_seconds: float = LEASE_SECONDS,
    ) -> tuple[Ledger, Reader[Any]]:
        ledger = LagLedger(self._settings, incarnation, step_limit, lease_seconds)
        return ledger, QueueReader(peers, self._settings, rng, ledger.drawn_chunks)

    def blocks_in_flight(self, shards: int) -> int:
        return 1 + self._settings.max_lag
