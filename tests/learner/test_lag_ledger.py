"""The ledger for trajectories: each chunk is used once, in order, and within the lag limit."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.config.settings import Settings
from headrace.launch import deadlines
from headrace.learner.lag_ledger import LagLedger
from headrace.learner.leases import LEASE_SECONDS
from tests.learner.fakes import actor_names, open_ledger, stored_chunk

CHUNK = Settings().chunk_rows
ONE_CHUNK_A_BLOCK = {"algo": "ppo", "batch_size": CHUNK, "updates_per_call": 1}


@settings(max_examples=200)
@given(
    chunk=st.integers(20, 300),
    batch=st.integers(10, 500),
    max_lag=st.integers(0, 3),
    prefetch=st.integers(1, 3),
    actors=st.integers(1, 5),
    seed=st.integers(),
)
def test_any_sizes_in_any_order_use_each_chunk_once_within_the_lag_limit(
    chunk, batch, max_lag, prefetch, actors, seed
):
    sizes = {"envs_per_actor": chunk, "chunk_steps": 1, "batch_size": batch, "updates_per_call": 2}
    config = Settings(algo="ppo", steps=3000, samples_per_insert=3, max_lag=max_lag, **sizes)
    ledger = open_ledger(LagLedger, config, *actor_names(actors))
    rng = random.Random(seed)
    leases = []
    draws = []
    stored = []
    used = []
    blocks_learned = 0  # it stands for the weights' version
    while not ledger.is_finished:
        leases += [(actor, lease, blocks_learned) for actor, lease in ledger.grant(0, now=0)]
        if len(draws) < prefetch and ledger.try_draw(config.block_samples):
            draws.append(ledger.drawn_chunks())
        assert leases or draws, "each side is waiting for the other"
        if leases and (not draws or rng.random() < 0.5):
            actor, lease, version = leases.pop(rng.randrange(len(leases)))
            report = stored_chunk(actor, lease, chunk, version)
            if rng.random() < 0.9:
                stored.append(lease)
            else:
                report = report.lost()
            ledger.record(report, 0)
        else:
            block = draws.pop(0)
            assert len(block) * chunk == config.block_rows
            assert blocks_learned - min(each.weights_version for each in block) <= max_lag
            used += [each.lease for each in block]
            blocks_learned += 1
            ledger.consume(config.block_samples)
        assert (len(stored) - len(used)) * chunk <= config.replay_rows
    assert used == sorted(stored), "no work is wasted, and the order is that of the leases"
    assert ledger.totals.env_steps >= 3000 > ledger.totals.rows_stored - config.block_rows


def test_a_chunk_that_comes_after_its_lease_has_lapsed_is_lost_and_holds_nothing_up():
    config = Settings(**ONE_CHUNK_A_BLOCK, max_lag=0)
    ledger = open_ledger(LagLedger, config, "slow")
    [(_, lapsed)] = ledger.grant(0, now=0)
    [(_, second)] = ledger.grant(0, now=LEASE_SECONDS + 1)
    for lease in (lapsed, second):
        ledger.record(stored_chunk("slow", lease, CHUNK), 0)
    assert ledger.try_draw(config.block_samples)
    assert [each.lease for each in ledger.drawn_chunks()] == [second]
    assert (ledger.totals.rows_stored, ledger.totals.rows_lost) == (CHUNK, CHUNK)


def chunks_lost(chunk_seconds, lease_seconds):
    """Of twenty, by an actor that serves its leases in order, lapsed or not."""
    config = Settings(**ONE_CHUNK_A_BLOCK, max_lag=0)
    ledger = LagLedger(config, 0, None, lease_seconds)
    ledger.add_shard("shard-0", 0)
    ledger.add_actor("slow")
    leases = ledger.grant(0, now=0)
    for second in range(1, 20 * chunk_seconds + 1):
        if second % chunk_seconds == 0:
            ledger.record(stored_chunk(*leases.pop(0), CHUNK), 0)
        if ledger.try_draw(config.block_samples):
            ledger.consume(config.block_samples)
        leases += ledger.grant(0, now=second)
    return ledger.totals.rows_lost // CHUNK


def test_a_lease_lasts_as_long_as_stuck_seconds_lets_a_chunk_take():
    assert chunks_lost(400, deadlines.lease(Settings())) == 0
    assert chunks_lost(1000, deadlines.lease(Settings(stuck_seconds=2400))) == 0


def test_chunks_that_are_slower_than_a_lease_are_not_lost_for_ever():
    assert 0 < chunks_lost(70, lease_seconds=50) <= 2


def test_in_process_no_lease_lapses_however_long_a_debugger_waits():
    config = Settings(**ONE_CHUNK_A_BLOCK, max_lag=0, in_process=True)
    ledger = LagLedger(config, 0, None, deadlines.lease(config))
    ledger.add_shard("shard-0", 0)
    ledger.add_actor("paused")
    assert ledger.grant(0, now=0)
    assert not ledger.grant(0, now=1e9)


def totals_of_a_slow_actor():
    """It holds three leases for blocks of five updates, and reports each just before it lapses."""
    config = Settings(**ONE_CHUNK_A_BLOCK, max_lag=2, samples_per_insert=5)
    ledger = open_ledger(LagLedger, config, "slow")
    for number, (actor, lease) in enumerate(ledger.grant(0, now=0), 1):
        ledger.record(stored_chunk(actor, lease, CHUNK), 0)
        ledger.grant(0, now=number * 0.9 * LEASE_SECONDS)
    return ledger.totals


def test_a_slow_actors_queued_leases_do_not_lapse():
    totals = totals_of_a_slow_actor()
    assert (totals.rows_stored, totals.rows_lost) == (3 * CHUNK, 0)


def test_a_chunks_lag_counts_up_to_the_block_that_uses_it():
    assert totals_of_a_slow_actor().lag_sum == 0 + 5 + 10
