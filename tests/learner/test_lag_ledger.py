import random

from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.config.settings import Settings
from headrace.learner.lag_ledger import LagLedger
from headrace.learner.leases import LEASE_SECONDS
from tests.running import chunk_report


def make(settings):
    ledger = LagLedger(settings, 0)
    ledger.add_shard("shard-0", 0)
    return ledger


@settings(max_examples=200)
@given(
    chunk=st.integers(20, 300),
    batch=st.integers(10, 500),
    max_lag=st.integers(0, 3),
    prefetch=st.integers(1, 3),
    actors=st.integers(1, 5),
    seed=st.integers(),
)
def test_any_sizes_in_any_order_use_each_chunk_once_within_the_cap(
    chunk, batch, max_lag, prefetch, actors, seed
):
    sizes = {"envs_per_actor": chunk, "chunk_steps": 1, "batch_size": batch, "updates_per_call": 2}
    s = Settings(algo="ppo", steps=3000, samples_per_insert=3, max_lag=max_lag, **sizes)
    ledger, rng = make(s), random.Random(seed)
    leases, drawn, stored, used, learned = [], [], [], [], 0
    for n in range(actors):
        ledger.add_actor(f"actor-{n}")
    while not ledger.finished:
        leases += [(*grant, learned) for grant in ledger.grant(0, now=0)]
        if len(drawn) < prefetch and ledger.draw(s.block_samples):
            drawn.append(ledger.drawn_chunks())
        assert leases or drawn, "each side is waiting for the other"
        if leases and (not drawn or rng.random() < 0.5):
            actor, lease, version = leases.pop(rng.randrange(len(leases)))
            done = chunk_report(actor, lease, chunk, rng.random() < 0.9, version)
            stored += [done.lease] if done.rows else []
            ledger.settle(done, 0)
        else:
            block = drawn.pop(0)
            assert len(block) * chunk == s.block_rows
            assert learned - min(each.weights_version for each in block) <= max_lag
            used += [each.lease for each in block]
            learned += 1
            ledger.consume(s.block_samples)
        assert (len(stored) - len(used)) * chunk <= s.replay_rows
    assert used == sorted(stored), "no work is wasted, and the order is that of the leases"
    assert ledger.totals.env_steps >= 3000 > ledger.totals.rows_stored - s.block_rows


def test_a_chunk_that_comes_after_its_lease_has_lapsed_is_lost_and_holds_nothing_up():
    s = Settings(algo="ppo", batch_size=4096, updates_per_call=1, max_lag=0)
    ledger = make(s)
    ledger.add_actor("slow")
    [late] = ledger.grant(0, now=0)
    [second] = ledger.grant(0, now=LEASE_SECONDS + 1)
    for grant in (late, second):
        ledger.settle(chunk_report(*grant, 4096), 0)
    assert ledger.draw(s.block_samples)
    assert [each.lease for each in ledger.drawn_chunks()] == [second[1]]
    assert (ledger.totals.rows_stored, ledger.totals.rows_lost) == (4096, 4096)


def test_a_slow_actors_queued_leases_do_not_lapse_and_lag_counts_up_to_their_use():
    s = Settings(algo="ppo", batch_size=4096, updates_per_call=1, max_lag=2, samples_per_insert=5)
    ledger = make(s)
    ledger.add_actor("slow")
    for number, grant in enumerate(ledger.grant(0, now=0), 1):
        ledger.settle(chunk_report(*grant, 4096), 0)
        ledger.grant(0, now=number * 0.9 * LEASE_SECONDS)
    assert (ledger.totals.rows_stored, ledger.totals.rows_lost) == (3 * 4096, 0)
    assert ledger.totals.lag_sum == 0 + 5 + 10
