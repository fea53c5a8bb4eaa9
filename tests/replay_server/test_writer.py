"""What becomes of an actor's chunks when shards are slow, silent or replaced."""

import itertools
from concurrent.futures import Future

from headrace.core.messages import ChunkReport, Lease
from headrace.core.peers import Peers
from headrace.replay_server.writer import MAX_IN_FLIGHT, TIMEOUT_SECONDS, Writer
from tests.replay_server.helpers import numbered, uniform_shard


class SilentPeer:
    """A shard that stores what it is sent, and replies only when the test says so."""

    def __init__(self, incarnation=0):
        self.incarnation = incarnation
        self.shard = uniform_shard(100)
        self.calls = []

    def send(self, method, *args):
        reply = Future()
        self.calls.append((reply, getattr(self.shard, method)(*args)))
        return reply

    def answer_all(self):
        for reply, result in self.calls:
            reply.set_result(result)


def impatient_writer(peers):
    """Its clock passes a whole timeout between any two readings."""
    return Writer(peers, clock=itertools.count(step=TIMEOUT_SECONDS).__next__)


def send(writer, number):
    writer.send(ChunkReport(Lease(0, number), "actor-0", 0, 5, 0, 0.0, 0, {}), numbered(0, 5))


def test_a_paused_shard_holds_chunks_at_their_cap_and_then_the_flow_resumes():
    peer = SilentPeer()
    writer = Writer(Peers({"shard-0": peer}))
    for number in range(MAX_IN_FLIGHT):
        assert not writer.is_full
        send(writer, number)
    assert writer.is_full
    assert not list(writer.completed())
    peer.answer_all()
    assert [report.rows for report in writer.completed()] == [5] * MAX_IN_FLIGHT
    assert not writer.is_full


def test_a_chunk_is_retried_only_to_its_first_shard_and_then_counted_as_lost():
    first = SilentPeer()
    other = SilentPeer()
    writer = impatient_writer(Peers({"shard-0": other, "shard-1": first}))
    send(writer, 1)
    assert not list(writer.completed())
    [report] = writer.completed()
    assert (report.rows, report.lost_rows) == (0, 5)
    assert (len(first.calls), len(other.calls)) == (2, 0)
    assert len(first.shard) == 5


def test_a_chunk_is_never_sent_to_its_shards_replacement_and_waits_if_there_is_no_shard():
    first = SilentPeer()
    replacement = SilentPeer(incarnation=1)
    peers = Peers({"shard-0": first})
    writer = impatient_writer(peers)
    send(writer, 0)
    peers.unlink("shard-0")
    send(writer, 1)
    peers.link("shard-0", replacement)
    assert [(report.lease.number, report.lost_rows) for report in writer.completed()] == [(0, 5)]
    assert len(first.calls) == 1
    assert len(replacement.shard) == 5
