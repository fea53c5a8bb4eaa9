import tracemalloc
from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import Block, ChunkReport, Lease
from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.reader import Reader
from headrace.replay_server.shard import SLOT_BITS, Shard
from headrace.replay_server.writer import MAX_IN_FLIGHT, Writer


def numbered(start, stop):
    return np.arange(start, stop, dtype=np.float32)[:, None].repeat(2, axis=1)


def make_shard(capacity, index=0):
    return Shard(index, capacity, 2, np.random.default_rng(index))


def test_only_written_rows_are_drawn():
    shard = make_shard(1000)
    shard.insert("a", numbered(1, 6))
    block = shard.sample(500)
    assert set(block.rows[:, 0]) == {1, 2, 3, 4, 5}
    assert (block.probabilities == np.float32(0.2)).all()


def test_a_ring_keeps_the_newest_rows_and_knows_their_generation():
    shard = make_shard(10, index=3)
    held = [shard.insert(n, numbered(7 * n, 7 * n + 7)).rows for n in range(5)]
    assert held == [7, 10, 10, 10, 10]
    block = shard.sample(500)
    assert set(block.rows[:, 0]) == set(range(25, 35))
    assert (block.ids >> SLOT_BITS == 3).all()
    assert (block.generations * 10 + block.ids % 2**SLOT_BITS == block.rows[:, 0]).all()


def test_a_chunk_sent_twice_is_stored_once():
    shard = make_shard(100)
    leases = [Lease(0, 1), Lease(0, 1), Lease(1, 1)]
    assert [shard.insert(lease, numbered(0, 5)).rows for lease in leases] == [5, 5, 10]


def test_a_snapshot_gives_only_what_is_new_and_still_held():
    shard = make_shard(10)
    for n in range(3):
        shard.insert(n, numbered(6 * n, 6 * n + 6))
    taken = [shard.snapshot(since, 4) for since in (0, 12, 16, 18)]
    assert [(piece.rows[:, 0].tolist(), end) for piece, end in taken] == [
        ([8, 9, 10, 11], 12),
        ([12, 13, 14, 15], 16),
        ([16, 17], 18),
        ([], 18),
    ]


@pytest.mark.parametrize("kind", [Shard, partial(PrioritisedShard, exponent=0.6)])
def test_memory_is_flat_once_the_ring_is_full(kind):
    tracemalloc.start()
    shard, used = kind(0, 100_000, 2, np.random.default_rng(0)), {}
    for n in range(1, 201):
        shard.insert(n, numbered(0, 10_000))
        used[n / 10] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used[20] < 1.1 * used[2]


def test_sampling_is_uniform_however_unevenly_shards_are_filled():
    shards = {f"shard-{n}": make_shard(1000, n) for n in range(3)}  # the third stays empty
    peers = Peers({name: LocalPeer(shard) for name, shard in shards.items()})
    settings = Settings(batch_size=50_000, updates_per_call=1)
    reader = Reader(peers, settings, np.random.default_rng(0), 3)
    reader.add_shard("shard-0", shards["shard-0"].insert(0, numbered(0, 100)))
    reader.add_shard("shard-1", late := shards["shard-1"].insert(1, numbered(100, 500)))
    reader.note("shard-1", 0, shards["shard-1"].insert(2, numbered(500, 1000)))
    reader.note("shard-1", 0, late)
    reader.note("shard-1", 7, late._replace(stamp=99))  # from one that it has replaced
    blocks = [Block(*(x[0] for x in block)) for _, block in reader.mix(reader.request())]
    assert [len(block.rows) for block in blocks] == [50_000] * 3
    for block in blocks:
        assert (block.rows[:5000, 0] < 100).mean() == pytest.approx(0.1, abs=0.015)
        assert ((block.ids >> SLOT_BITS == 0) == (block.rows[:, 0] < 100)).all()
        np.testing.assert_allclose(block.probabilities, 0.001, rtol=1e-6)
    counts = np.bincount(np.concatenate([block.rows[:, 0] for block in blocks]).astype(int))
    chi_squared = ((counts - 150) ** 2 / 150).sum()  # mean 999, standard deviation 45
    assert 850 < chi_squared < 1150


class Unanswered(list):
    """A shard that stores what it is sent, and whose replies the test delivers."""

    def __init__(self, start=0):
        self.shard, self.incarnation = make_shard(100), start

    def send(self, method, *args):
        self.append((Future(), getattr(self.shard, method)(*args)))
        return self[-1][0]


def send(writer, number):
    writer.send(ChunkReport(Lease(0, number), "actor-0", 0, 5, 0, 0.0, 0, {}), numbered(0, 5))


def test_a_paused_shard_holds_chunks_at_their_cap_and_then_the_flow_resumes():
    peer = Unanswered()
    writer = Writer(Peers({"shard-0": peer}))
    for number in range(MAX_IN_FLIGHT):
        assert not writer.full
        send(writer, number)
    assert writer.full
    assert not list(writer.settled())
    for future, result in peer:
        future.set_result(result)
    assert [chunk_report.rows for chunk_report in writer.settled()] == [5] * MAX_IN_FLIGHT
    assert not writer.full


def test_a_chunk_is_retried_only_to_its_first_shard_and_then_counted_as_lost():
    first, other = Unanswered(), Unanswered()
    writer = Writer(Peers({"shard-0": other, "shard-1": first}), patience=0)
    send(writer, 1)
    assert not list(writer.settled())
    [chunk_report] = writer.settled()
    assert (chunk_report.rows, chunk_report.lost_rows) == (0, 5)
    assert (len(first), len(other), len(first.shard)) == (2, 0, 5)


def test_a_chunk_is_never_sent_to_its_shards_replacement_and_waits_if_there_is_no_shard():
    first, second = Unanswered(), Unanswered(start=1)
    peers = Peers({"shard-0": first})
    writer = Writer(peers, patience=0)
    send(writer, 0)
    peers.unlink("shard-0")
    send(writer, 1)
    peers.link("shard-0", second)
    assert [(r.lease.number, r.lost_rows) for r in writer.settled()] == [(0, 5)]
    second[0][0].set_result(second[0][1])
    assert (len(first), len(second.shard)) == (1, 5)
