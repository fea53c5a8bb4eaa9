"""Saves what is new in the shards, piece by piece through the driver, and gives it back."""

import time
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from headrace.core.clients import Peer, succeeded
from headrace.core.messages import ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import index_of
from headrace.launch.plan import Plan
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.runs import store
from headrace.runs.replay import SavedReplay
from headrace.system.background import BackgroundThread

_PIECE_BYTES = 8 * 10**6
_COMMIT_SECONDS = 2.0  # so that a long save that is cut short keeps what it has done
_SPARE_CHECKPOINTS = 3


class _ShardGone(Exception):
    pass


class ReplayKeeper:
    """Saves and restores take turns on one thread, so a restore sees a whole snapshot."""

    def __init__(self, plan: Plan, peers: Peers, recorder: Recorder) -> None:
        s, self._peers, self._recorder = plan.settings, peers, recorder
        self._shards, self._is_queue = plan.placement.shards, s.on_policy
        self._interval = None if s.on_policy or s.replay_seconds == "off" else s.replay_seconds
        self._piece_rows = max(1, _PIECE_BYTES // plan.env_info.layout.row_bytes)
        self._spare_bytes = _SPARE_CHECKPOINTS * plan.env_info.state_bytes + 10**6
        self._saved = SavedReplay(
            recorder.path, s.replay_capacity, self._shards, recorder.writer, recorder.confirm
        )
        if self._saved.is_garbled:
            recorder.warn("The saved replay's manifest is damaged, so replay starts empty.")
        self._background = BackgroundThread("replay")
        self._kept: dict[str, ShardStats | None] = {}  # the shards at work, as they were restored
        self._fallen: dict[str, ShardStats] = {}  # the lost ones, as they were last seen
        self._saved_up_to: dict[str, int] = {}  # of the rows written to each
        self._saving: Future[None] | None = None
        self._saved_at = time.monotonic()
        self._is_closed = False
        self.saved = self.restored = 0  # pieces

    def keep(self, shard: str, stats: ShardStats | None) -> None:
        self._kept[shard] = stats

    def newest(self, shard: str, status: Any) -> ShardStats | None:
        """A status may have been on its way since before the restore."""
        kept = self._kept[shard]
        return max(kept, status.stats) if kept and status else kept

    def forget(self, shard: str, stats: ShardStats | None) -> None:
        del self._kept[shard]
        if stats:
            self._fallen[shard] = stats

    def poll(self) -> None:
        is_idle = self.settle()
        if is_idle and self._interval and time.monotonic() >= self._saved_at + self._interval:
            self.save()

    def save(self) -> None:
        """Begin one, once `settle` allows. Rows from a kernel not yet checked are not saved."""
        if self._interval and self._recorder.is_released:
            self._saved_at = time.monotonic()
            shards = {name: peer for name in self._kept if (peer := self._peers.get(name))}
            self._saving = self._background.submit(self._save, shards)

    def settle(self) -> bool:
        """Report on a save that has ended. False while one is under way."""
        if self._saving and self._saving.done():
            saving, self._saving = self._saving, None
            try:
                saving.result()
            except OSError as error:
                self._recorder.save_failed("Replay", error)
            else:
                self._recorder.save_worked("Replay")
        return self._saving is None

    def _ask(self, name: str, shard: Peer, method: str, *args: Any) -> Any:
        reply = shard.send(method, *args)
        while not (reply.done() or self._is_closed) and self._peers.get(name) is shard:
            wait([reply], 0.1)
        if self._is_closed or not succeeded(reply):
            raise _ShardGone
        return reply.result()

    def _save(self, shards: dict[str, Peer]) -> None:
        must_be_whole = self._saved.is_of_other_shards
        read, ends, committed_at = dict(self._saved_up_to), dict[str, int](), time.monotonic()
        finished = 0
        try:
            while shards:
                for name, shard in list(shards.items()):
                    try:
                        if name not in ends:  # rows that come during a save wait for the next
                            ends[name] = self._ask(name, shard, "status").stats.written
                        piece, end = self._ask(
                            name, shard, "snapshot", read[name], self._piece_rows
                        )
                    except _ShardGone:
                        del shards[name]
                        continue
                    if len(piece.rows):
                        self._saved.add(index_of(name), piece, self._spare_bytes)
                    read[name], self.saved = end, self.saved + 1
                    if end >= ends[name]:
                        del shards[name]
                        finished += 1
                if not must_be_whole and time.monotonic() > committed_at + _COMMIT_SECONDS:
                    self._commit(read)
                    committed_at = time.monotonic()
            if finished == self._shards or not must_be_whole:
                self._commit(read)
        finally:
            self._saved.abandon()

    def _commit(self, read: dict[str, int]) -> None:
        if not self._is_closed:
            self._saved.commit()
            self._saved_up_to |= read

    def restore(self, names: list[str]) -> Future[dict[str, ShardStats | None]]:
        """The levels of the shards that took their rows."""
        if self._is_queue:
            nothing: Future[dict[str, ShardStats | None]] = Future()
            nothing.set_result(dict.fromkeys(names))
            return nothing
        return self._background.submit(
            self._restore, {name: self._peers.get(name) for name in names}
        )

    def _restore(self, shards: dict[str, Peer]) -> dict[str, ShardStats]:
        names = {index_of(name): name for name in shards}
        shard_stats = dict.fromkeys(shards, ShardStats(0, 0, 0))
        for index, piece in self._saved.read(list(names), self._damaged):
            if (name := names[index]) in shard_stats:
                del shard_stats[name]
                with suppress(_ShardGone):
                    shard_stats[name] = self._ask(name, shards[name], "restore", piece)
            self.restored += 1
            if not shard_stats:
                break
        for name, stats in shard_stats.items():
            if last := self._fallen.pop(name, None):
                unsaved = min(last.rows, max(0, last.written - self._saved_up_to[name]))
                self._recorder.rows_lost(unsaved, f"{name} is back with {stats.rows:,} rows")
            self._saved_up_to[name] = 0 if self._saved.is_of_other_shards else stats.written
        return shard_stats

    def _damaged(self, file: store.Place, rows: int) -> None:
        self._recorder.rows_lost(rows, f"{file} is damaged")

    def close(self) -> None:
        self._is_closed = True
        self._background.close()
