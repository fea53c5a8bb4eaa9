"""The learner's dealings with the other roles: leases, weights and reports. It needs no JAX."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import DataSettings
from headrace.core.messages import ChunkReport, Part, SampledRows, ShardStats, Weights
from headrace.core.peers import Peers
from headrace.core.status import Totals
from headrace.learner.curriculum import Curriculum
from headrace.learner.ledger import Ledger
from headrace.policies.curriculum import Stage
from headrace.policies.policy import Arrays
from headrace.replay_server.reader import Reader
from headrace.system.stopwatch import WakingClock


class TrainedState(Protocol):
    """What the trainer publishes. The coordinator looks inside neither part."""

    @property
    def params(self) -> Any:
        """What actors need, in host memory."""

    @property
    def carry(self) -> Any:
        """What a checkpoint needs."""


class Publication(NamedTuple):
    """A trained state, and the point in the run at which it was published."""

    state: TrainedState
    version: int  # gradient steps
    env_steps: int
    stage: Stage | None  # of the env's curriculum


class Coordinator:
    """Keeps the ledger up to date, and sends the actors their leases and the newest weights.

    The step thread publishes states and the call thread records chunks, and both grant leases. One
    lock covers publishing and granting, so a lease that a block frees goes with that block's
    weights. `published` is replaced whole, so any thread may read it.
    """

    def __init__(
        self,
        settings: DataSettings,
        ledger: Ledger,
        reader: Reader[Any],
        peers: Peers,
        to_actor_arrays: Callable[[Any], Arrays],
        prefetch_samples: int,
        initial_state: TrainedState,
        curriculum: Curriculum | None = None,
    ) -> None:
        """`to_actor_arrays` turns a state's `params` into the arrays that actors explore with."""
        self._settings = settings
        self._ledger = ledger
        self._reader = reader
        self._peers = peers
        self._to_actor_arrays = to_actor_arrays
        self._prefetch_samples = prefetch_samples
        self._curriculum = curriculum
        self._version_by_actor: dict[str, int] = {}  # the last that each was sent
        self._shared_weights: Weights | None = None  # made when an actor first needs them
        self._clock = WakingClock()  # so that no lease lapses because the run was paused
        self._lock = threading.Lock()
        stage = curriculum.spec.initial_stage if curriculum else None
        self.published = Publication(initial_state, version=0, env_steps=0, stage=stage)

    def add_actor(self, actor: str) -> None:
        with self._lock:
            self._version_by_actor.pop(actor, None)
            self._ledger.add_actor(actor)

    def remove_actor(self, actor: str) -> None:
        with self._lock:
            self._version_by_actor.pop(actor, None)
            self._ledger.remove_actor(actor)

    def add_shard(self, shard: str, stats: ShardStats | None) -> None:
        """Draw from this shard from now on. A queue has no stats, and starts empty."""
        if stats is None:
            self._ledger.add_shard(shard, 0)
        else:
            self._reader.add_shard(shard, stats)
            self._ledger.add_shard(shard, stats.rows)

    def remove_shard(self, shard: str) -> None:
        self._ledger.remove_shard(shard)
        self._reader.remove_shard(shard)

    def record(self, chunk: ChunkReport) -> None:
        """Count a reported chunk, unless an earlier learner leased it.

        Its rows count as lost if its shard has been replaced since it stored them.
        """
        if chunk.lease.incarnation != self._ledger.incarnation:
            return
        if self._peers.incarnation(chunk.shard) != chunk.shard_incarnation:
            chunk = chunk.lost()
        if chunk.stats is not None:
            self._reader.update_stats(chunk.shard, chunk.shard_incarnation, chunk.stats)
        if self._curriculum and chunk.episode_sums:
            self._curriculum.add(chunk.episode_sums)
        self._ledger.record(chunk, self.published.version)

    def grant_leases(self) -> None:
        """Send every lease that the ledger allows, with weights for an actor whose own are older.

        It waits for no reply.
        """
        with self._lock:
            for actor, lease in self._ledger.grant(self._prefetch_samples, self._clock.now()):
                self._peers.actor(actor).grant(lease, self._weights_for(actor))

    def _weights_for(self, actor: str) -> Weights | None:
        state, version, env_steps, stage = self.published
        if self._version_by_actor.get(actor) == version:
            return None
        self._version_by_actor[actor] = version
        if self._shared_weights is None:
            arrays = self._to_actor_arrays(state.params)
            weights = Weights(self._ledger.incarnation, version, env_steps, arrays, stage)
            size = sum(array.nbytes for array in arrays.values())
            self._shared_weights = self._peers.share(weights, size, len(self._version_by_actor))
        return self._shared_weights

    def publish_block(
        self, state: TrainedState, skipped_updates: int, progress: float = 0.0
    ) -> None:
        """Count one block as trained on, publish this state, and send the leases that it frees.

        The curriculum advances first. `progress` is the share of the run that is done.
        """
        stage = self.published.stage
        if self._curriculum and stage is not None:
            stage = self._curriculum.next_stage(stage, self._ledger.totals.env_steps, progress)
        with self._lock:
            self._ledger.consume(self._settings.block_samples, skipped_updates)
            self._publish(state, stage)
        self.grant_leases()

    def set_priorities(self, block: SampledRows, priorities: NDArray[np.float32]) -> None:
        self._reader.set_priorities(block, priorities)

    def restore(self, state: TrainedState, totals: dict[str, Any], saved_stage: Part) -> None:
        """Go on from what a checkpoint holds. No actor may have been added yet."""
        stage = self._curriculum.spec.restored(saved_stage) if self._curriculum else None
        with self._lock:
            self._ledger.restore(totals)
            self._publish(state, stage)

    def _publish(self, state: TrainedState, stage: Stage | None) -> None:
        totals = self._ledger.totals
        version = totals.samples // self._settings.batch_size
        self.published = Publication(state, version, totals.env_steps, stage)
        self._shared_weights = None

    def snapshot(self) -> tuple[Publication, Totals]:
        """The published state, and totals that count exactly the samples that trained it."""
        with self._lock:
            return self.published, self._ledger.copy_totals()

    @property
    def env_steps_learned(self) -> float:
        """The env steps that training has caught up with. The actors are ahead of them."""
        ratio = self._settings.ratio
        if ratio is None:
            return self.published.env_steps
        return self._ledger.totals.samples / ratio
