"""The coordinator alone: what it sends to actors, and which of their reports it counts."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import Lease, ShardStats
from headrace.core.peers import LocalPeer, Peers
from headrace.data_mode import data_mode
from headrace.learner.coordinator import Coordinator
from tests.learner.fakes import Inbox, stored_chunk

SETTINGS = Settings(samples_per_insert="off", batch_size=10, updates_per_call=5)
STATE = SimpleNamespace(params={}, carry=None)
INCARNATION = 1


@pytest.fixture
def actor():
    return Inbox()


@pytest.fixture
def coordinator(actor):
    """It has granted the actor its first three leases."""
    peers = Peers({"actor-0": LocalPeer(actor), "shard-0": LocalPeer(None)})
    rng = np.random.default_rng(0)
    ledger, reader = data_mode(SETTINGS).ledger_and_reader(INCARNATION, None, peers, 1, rng)
    coordinator = Coordinator(SETTINGS, ledger, reader, peers, dict, 0, STATE)
    coordinator.add_shard("shard-0", ShardStats(0, 0, 0))
    coordinator.add_actor("actor-0")
    coordinator.grant_leases()
    return coordinator


def totals_after(coordinator, report):
    coordinator.record(report)
    _, totals = coordinator.snapshot()
    return totals


def test_each_version_of_the_weights_is_sent_once_with_the_next_lease(coordinator, actor):
    coordinator.publish_block(STATE, skipped_updates=0)
    assert actor.versions == [0], "the actor has no room for a lease"
    for lease, _ in actor.leases[:2]:
        coordinator.record(stored_chunk("actor-0", lease, 25))
    coordinator.grant_leases()
    assert actor.versions == [0, 5]
    assert [version for _, version in actor.leases] == [0, 0, 0, 5, 5]


def test_an_actors_replacement_gets_the_weights_again(coordinator, actor):
    coordinator.add_actor("actor-0")
    coordinator.grant_leases()
    assert actor.versions == [0, 0]


def test_a_chunk_that_an_earlier_learner_leased_is_not_counted(coordinator):
    report = stored_chunk("actor-0", Lease(INCARNATION - 1, 0), 25)
    assert totals_after(coordinator, report).env_steps == 0


def test_a_chunk_whose_shard_has_been_replaced_is_lost(coordinator):
    report = stored_chunk("actor-0", Lease(INCARNATION, 0), 25)._replace(shard_incarnation=7)
    totals = totals_after(coordinator, report)
    assert (totals.env_steps, totals.rows_stored, totals.rows_lost) == (25, 0, 25)


def test_neither_it_nor_the_data_mode_imports_jax():
    modules = "headrace.learner.coordinator, headrace.data_mode"
    script = f"import sys, {modules}; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
