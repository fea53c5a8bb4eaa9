"""Saves the shards' new rows, piece by piece through the driver, and restores them."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait

from headrace.core.clients import ShardClient, succeeded
from headrace.core.events import (
    Event,
    ReplayFileDamaged,
    ReplayManifestDamaged,
    SaveFailed,
    SaveKind,
    SaveSucceeded,
    ShardRestored,
)
from headrace.core.messages import ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import index_of
from headrace.core.status import ShardStatus
from headrace.data_mode import data_mode
from headrace.launch.plan import Plan
from headrace.runs import store
from headrace.runs.replay import SavedReplay
from headrace.system.background import BackgroundThread
from headrace.system.stopwatch import Clock

Restored = Mapping[str, ShardStats | None]  # the shards that took their rows. A queue has no stats

_PIECE_BYTES = 8 * 10**6
_COMMIT_SECONDS = 2.0  # so that a long save that is cut short keeps what it has done
_SPARE_CHECKPOINTS = 3  # replay leaves room on the disk for this many


class _ShardGone(Exception):
    pass


class ReplaySnapshots:
    """The driver's thread calls the public methods, and a background thread does the work.

    That thread owns `_saved` and `_saved_up_to`, and appends to `_events`. It runs saves and
    restores in turn, so a restore sees a whole snapshot.
    """

    def __init__(
        self,
        plan: Plan,
        peers: Peers,
        saved: SavedReplay,
        clock: Clock = time.monotonic,
    ) -> None:
        settings = plan.settings
        self._peers = peers
        self._saved = saved
        self._clock = clock
        self._shard_count = plan.placement.shards
        self._can_be_saved = data_mode(settings).saves_replay
        self._interval: float | None = None
        if self._can_be_saved and settings.replay_seconds != "off":
            self._interval = settings.replay_seconds
        self._piece_rows = max(1, _PIECE_BYTES // plan.env_info.layout.row_bytes)
        self._spare_bytes = _SPARE_CHECKPOINTS * plan.env_info.state_bytes + 10**6
        self._background = BackgroundThread("replay")
        self._events: deque[Event] = deque()
        self._shards: dict[str, ShardStats | None] = {}  # those at work, as they were restored
        self._lost_shards: dict[str, ShardStats] = {}  # as they were last seen
        self._saved_up_to: dict[str, int] = {}  # of the rows written to each shard
        self._saving: Future[None] | None = None
        self._saved_at = clock()
        self._is_save_requested = False
        self._is_closed = False
        self.pieces_saved = 0
        self.pieces_restored = 0
        if saved.has_lost_manifest:
            self._events.append(ReplayManifestDamaged())

    def add_shard(self, name: str, stats: ShardStats | None) -> None:
        self._shards[name] = stats

    def remove_shard(self, name: str, last_stats: ShardStats | None) -> None:
        del self._shards[name]
        if last_stats:
            self._lost_shards[name] = last_stats

    def newest_stats(self, name: str, status: ShardStatus) -> ShardStats | None:
        """A shard's stats. Its status may date from before its restore."""
        restored = self._shards[name]
        if restored and status.stats:
            return max(restored, status.stats)
        return restored

    @property
    def is_idle(self) -> bool:
        return self._saving is None and not self._is_save_requested

    def request_save(self) -> None:
        """Have `poll` begin a save as soon as the one in hand has ended."""
        self._is_save_requested = self._interval is not None

    def request_save_if_due(self) -> None:
        if self._interval and self.is_idle and self._clock() >= self._saved_at + self._interval:
            self.request_save()

    def poll(self) -> Iterator[Event]:
        """Report what the background thread has done, and begin a save that was requested."""
        while self._events:
            yield self._events.popleft()
        if self._saving and self._saving.done():
            saving = self._saving
            self._saving = None
            yield _result_of(saving)
        if self._is_save_requested and self._saving is None:
            self._is_save_requested = False
            self._saved_at = self._clock()
            shards = {name: self._peers.shard(name) for name in self._shards}
            self._saving = self._background.submit(self._save, shards)

    def restore(self, names: list[str]) -> Future[Restored]:
        """Begin to give these new shards their saved rows."""
        if not self._can_be_saved:
            nothing: Future[Restored] = Future()
            nothing.set_result(dict.fromkeys(names))
            return nothing
        shards = {name: self._peers.shard(name) for name in names}
        return self._background.submit(self._restore, shards)

    def close(self) -> None:
        self._is_closed = True
        self._background.close()

    def _await[Reply](self, name: str, shard: ShardClient, reply: Future[Reply]) -> Reply:
        """Wait for a reply, for as long as this incarnation of the shard is in the run."""
        while not (reply.done() or self._is_closed) and self._peers.get(name) is shard.peer:
            wait([reply], 0.1)
        if self._is_closed or not succeeded(reply):
            raise _ShardGone
        return reply.result()

    def _save(self, shards: dict[str, ShardClient]) -> None:
        """Take one piece from each shard in turn. Newer rows wait for the next save."""
        needs_atomic_commit = self._saved.has_other_shard_count
        positions = dict(self._saved_up_to)
        ends: dict[str, int] = {}
        finished = 0
        committed_at = self._clock()
        try:
            while shards:
                for name, shard in list(shards.items()):
                    try:
                        if name not in ends:
                            ends[name] = self._rows_written(name, shard)
                        positions[name] = self._save_piece(name, shard, positions[name])
                    except _ShardGone:
                        del shards[name]
                        continue
                    if positions[name] >= ends[name]:
                        del shards[name]
                        finished += 1
                if not needs_atomic_commit and self._clock() > committed_at + _COMMIT_SECONDS:
                    self._commit(positions)
                    committed_at = self._clock()
            if finished == self._shard_count or not needs_atomic_commit:
                self._commit(positions)
        finally:
            self._saved.abandon()

    def _rows_written(self, name: str, shard: ShardClient) -> int:
        status = self._await(name, shard, shard.status())
        assert isinstance(status, ShardStatus)
        assert status.stats is not None
        return status.stats.written

    def _save_piece(self, name: str, shard: ShardClient, position: int) -> int:
        """Save the rows that follow `position`, and return the next position."""
        piece, next_position = self._await(name, shard, shard.snapshot(position, self._piece_rows))
        if len(piece.rows):
            self._saved.add(index_of(name), piece, self._spare_bytes)
        self.pieces_saved += 1
        return next_position

    def _commit(self, positions: dict[str, int]) -> None:
        if not self._is_closed:
            self._saved.commit()
            self._saved_up_to |= positions

    def _restore(self, shards: dict[str, ShardClient]) -> dict[str, ShardStats]:
        names = {index_of(name): name for name in shards}
        alive = dict.fromkeys(shards, ShardStats(0, 0, 0))
        for index, piece in self._saved.read(list(names), self._report_damage):
            name = names[index]
            if name in alive:
                try:
                    alive[name] = self._await(name, shards[name], shards[name].restore(piece))
                except _ShardGone:
                    del alive[name]
            self.pieces_restored += 1
            if not alive:
                break
        for name, stats in alive.items():
            if last := self._lost_shards.pop(name, None):
                unsaved = max(0, last.written - self._saved_up_to[name])
                self._events.append(ShardRestored(name, stats.rows, min(last.rows, unsaved)))
            self._saved_up_to[name] = 0 if self._saved.has_other_shard_count else stats.written
        return alive

    def _report_damage(self, file: store.Place, rows: int) -> None:
        shown = file.resolve() if store.is_local(file) else file
        self._events.append(ReplayFileDamaged(str(shown), rows))


def _result_of(saving: Future[None]) -> Event:
    try:
        saving.result()
    except OSError as error:
        return SaveFailed(SaveKind.REPLAY, store.reason(error))
    return SaveSucceeded(SaveKind.REPLAY)
