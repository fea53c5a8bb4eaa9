"""The mirror of replay, fed by real shards. Each row is filled with an integer of its own."""

import itertools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import shard_capacity
from headrace.data_mode import data_mode
from headrace.learner.devices import DeviceMesh
from headrace.learner.mirror import Mirror
from headrace.learner.mirror_prefetch import MirrorPrefetcher

WIDTH = 65  # Ant's
SIZES = {
    "envs_per_actor": 10,
    "chunk_steps": 1,
    "batch_size": 100,
    "updates_per_call": 40,
    "replay_capacity": 61,
    "warmup_steps": 1,
    "samples_per_insert": "off",
}
BY_PRIORITY = {"priority_exponent": 0.7, "importance_exponent": 0.4}


class Replay:
    """Two shards, with the host's reader and a mirror. The test plays the actors and supervisor."""

    def __init__(self, mirror_rows=None, devices=None, **settings):
        self.settings = Settings(**SIZES | settings)
        self.shards = {}
        self._mode = data_mode(self.settings)
        self._peers = Peers()
        self._numbers = itertools.count(1)
        self._incarnations = itertools.count()
        self.rng = np.random.default_rng(0)
        mesh = DeviceMesh(devices or jax.local_devices()[:1])
        rows = mirror_rows or self.settings.replay_capacity
        self.mirror = Mirror(self.settings, WIDTH, rows, 2, mesh, np.uint32([0, 0]))
        self.restart_learner()
        for index in range(2):
            self.start_shard(index)

    def restart_learner(self):
        """The new learner's rings are empty, whatever the device's memory still holds."""
        self.ledger, self.reader = self._mode.ledger_and_reader(0, None, self._peers, 2, self.rng)
        self.source = MirrorPrefetcher(
            self.settings, self.reader, self.ledger, self._peers, self.mirror, threaded=False
        )
        for name in self.shards:
            self._add(name)

    def start_shard(self, index, saved=None):
        capacity = shard_capacity(self.settings.replay_capacity, 2, index)
        shard = self._mode.shard(index, capacity, WIDTH, self.rng, lambda: 0.0)
        if saved:
            shard.restore(saved)
        name = f"shard-{index}"
        self.shards[name] = shard
        self._peers.link(name, LocalPeer(shard, next(self._incarnations)))
        self._add(name)

    def _add(self, name):
        stats = self.shards[name].status().stats
        self.reader.add_shard(name, stats)
        self.ledger.add_shard(name, stats.rows)

    def kill_shard(self, index):
        """Returns its older half, as if that had been saved."""
        name = f"shard-{index}"
        shard = self.shards.pop(name)
        self._peers.unlink(name)
        self.ledger.remove_shard(name)
        self.reader.remove_shard(name)
        return shard.snapshot(0, len(shard) // 2)[0]

    def insert(self, index, count=10):
        name = f"shard-{index}"
        numbers = np.int32([next(self._numbers) for _ in range(count)])
        rows = np.repeat(numbers[:, None], WIDTH, 1).view(np.float32)
        stats = self.shards[name].insert(numbers[0], rows)
        self.reader.update_stats(name, self._peers.incarnation(name), stats)
        self.ledger.record(ChunkReport(Lease(0, 0), "", 0, count, 0, 0, 0, {}, name, count), 0)

    def stored(self):
        """The number of each row in the shards, oldest first."""
        return np.concatenate([piece.rows[:, 0] for piece in self._pieces()]).view(np.int32)

    def stored_masses(self):
        return np.concatenate([piece.masses for piece in self._pieces()])

    def _pieces(self):
        return [shard.snapshot(0, 10**6)[0] for shard in self.shards.values()]

    def from_host(self):
        return self.reader.assemble(self.reader.request())[0]

    def set_priorities(self, fetched, of_number):
        """As the trainer does."""
        priorities = np.float32(of_number(numbers_in(fetched)))
        self.source.after_start(fetched, priorities)
        self.reader.set_priorities(self.source.locate(fetched), priorities)


def numbers_in(fetched):
    rows = np.asarray(fetched.device_batch.rows).view(np.int32)
    assert (rows == rows[..., :1]).all(), "each row is whole"
    return rows[..., 0]


def assert_drawn_in_proportion(fetched, numbers, masses=None):
    """No other row is drawn, and each count is within 5 standard deviations of its expectation."""
    drawn = numbers_in(fetched).ravel()
    counts = (drawn[:, None] == numbers).sum(0)
    masses = np.ones(len(numbers)) if masses is None else masses
    expected = len(drawn) * masses / masses.sum()
    assert counts.sum() == len(drawn)
    assert (abs(counts - expected) < 5 * np.sqrt(expected)).all()


def test_it_draws_as_the_host_does_from_a_wrapped_shard_and_a_nearly_empty_one():
    replay = Replay()
    for count in (10, 7, 10, 10, 3):
        replay.insert(0, count)
        replay.source.take(0)
    replay.insert(1, 4)
    numbers = replay.stored()
    assert len(numbers) == 31 + 4
    assert_drawn_in_proportion(replay.source.take(0), numbers)
    assert_drawn_in_proportion(replay.from_host(), numbers)


def check_priorities(devices=None):
    replay = Replay(devices=devices, **BY_PRIORITY)
    for index in (0, 0, 0, 0, 1):
        replay.insert(index)
    replay.set_priorities(replay.source.take(0), lambda numbers: 1 + numbers % 5)
    replay.insert(0)  # these rows get the highest priority
    numbers = replay.stored()
    masses = replay.stored_masses()
    priorities = np.where(numbers > 50, 5, 1 + numbers % 5)
    np.testing.assert_allclose(masses, priorities**0.7, rtol=1e-6)
    weights = (len(numbers) * masses / masses.sum()) ** -0.4
    weight_of = dict(zip(numbers, weights, strict=True))

    def check(fetched):
        assert_drawn_in_proportion(fetched, numbers, masses)
        expected = np.vectorize(weight_of.get)(numbers_in(fetched))
        np.testing.assert_allclose(fetched.device_batch.weights, expected, rtol=1e-4)

    check(replay.source.take(0))
    check(replay.from_host())
    replay.restart_learner()
    check(replay.source.take(0))
    return replay


def test_priorities_give_the_hosts_draws_and_weights_and_outlive_the_learner():
    check_priorities()


def test_a_late_priority_does_not_reach_the_row_that_took_its_slot():
    replay = Replay(**BY_PRIORITY)
    for _ in range(3):
        replay.insert(0)
    fetched = replay.source.take(0)
    replay.insert(0)
    replay.source.take(0)
    replay.reader.set_priorities(replay.source.locate(fetched), np.full((40, 100), 9, np.float32))
    expected = np.where(replay.stored() > 30, 1, 9**0.7)
    np.testing.assert_allclose(replay.stored_masses(), expected)


@pytest.mark.parametrize("settings", [{}, BY_PRIORITY], ids=["uniform", "by priority"])
def test_no_row_is_missed_or_doubled_across_kills(settings):
    replay = Replay(**settings | {"replay_capacity": 60})
    for index in (0, 1):
        replay.insert(index)
    for _ in range(60):
        index = replay.rng.integers(2)
        for _ in range(replay.rng.integers(1, 6)):  # enough, at times, to outrun the mirror
            replay.insert(index, replay.rng.integers(1, 11))
        fault = replay.rng.choice(["none", "none", "shard", "learner"])
        if fault == "learner":
            replay.restart_learner()
        if fault == "shard":
            saved = replay.kill_shard(1 - index)
            assert_drawn_in_proportion(replay.source.take(0), replay.stored())
            replay.start_shard(1 - index, saved)
        assert_drawn_in_proportion(replay.source.take(0), replay.stored())


def test_a_mirror_smaller_than_replay_draws_evenly_from_the_newest_rows():
    replay = Replay(mirror_rows=24)
    for index in (0, 1, 0, 1, 0, 1):
        replay.insert(index)
    newest = [29, 30, *range(41, 51), 39, 40, *range(51, 61)]
    assert_drawn_in_proportion(replay.source.take(0), np.array(newest))


def test_it_waits_for_the_warm_up_holds_the_ratio_and_sends_each_row_once():
    replay = Replay(samples_per_insert=64, warmup_steps=20, updates_per_call=2, batch_size=32)
    blocks = []
    with jax.transfer_guard_host_to_device("disallow"):  # but for what is `put`
        for chunk in range(30):
            replay.insert(chunk % 2)
            blocks.append(sum(1 for _ in iter(lambda: replay.source.take(0), None)))
    assert blocks == [0, 20] + [10] * 28
    assert 300 <= replay.mirror.bytes_put / (4 * WIDTH) < 1.01 * 300


def check_on_four_devices():
    """Runs in a process that has four virtual devices."""
    replay = check_priorities(jax.devices())
    block = replay.source.take(0).device_batch
    assert block.rows.addressable_shards[0].data.shape == (40, 25, WIDTH)
    for compiled in (replay.mirror.compiled_write, replay.mirror.compiled_draw):
        program = compiled.as_text()
        assert f"f32[16,{WIDTH}]" in program, "a device holds a quarter of the 64 slots"
        assert f"f32[64,{WIDTH}]" not in program


@pytest.mark.slow
def test_its_rows_are_split_among_several_devices():
    script = "from tests.learner import test_mirror as t; t.check_on_four_devices()"
    virtual = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | virtual, check=True)


@pytest.mark.gpu
def test_it_draws_rightly_on_the_gpus():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    check_priorities(jax.local_devices()[: 2 if jax.local_device_count() > 1 else 1])
