"""The ledger for transitions: it holds the ratio, and never leaves both sides waiting."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.config.settings import Settings
from headrace.learner.leases import LEASE_SECONDS, LEASES_PER_ACTOR
from headrace.learner.ledger import Ledger
from tests.learner.fakes import actor_names, open_ledger, stored_chunk

CHUNK = Settings().chunk_rows


@settings(max_examples=300)
@given(
    chunk=st.integers(20, 300),
    draw=st.integers(50, 3000),
    prefetch=st.integers(1, 4),
    actors=st.integers(1, 5),
    ratio=st.sampled_from([0.01, 0.5, 1.0, 4.0, 30.0]),
    warmup=st.integers(0, 2000),
    seed=st.integers(),
)
def test_any_sizes_in_any_order_finish_at_the_ratio(
    chunk, draw, prefetch, actors, ratio, warmup, seed
):
    config = Settings(
        steps=2000,
        envs_per_actor=chunk,
        chunk_steps=1,
        samples_per_insert=ratio,
        warmup_steps=warmup,
    )
    ledger = open_ledger(Ledger, config, *actor_names(actors))
    totals = ledger.totals
    rng = random.Random(seed)
    leases = []
    draws = 0
    while not ledger.is_finished:
        leases += ledger.grant(prefetch * draw, now=0)
        if draws < prefetch and ledger.try_draw(draw):
            draws += 1
        assert leases or draws, "each side is waiting for the other"
        if leases and (not draws or rng.random() < 0.5):
            report = stored_chunk(*leases.pop(rng.randrange(len(leases))), chunk)
            if totals.rows_stored and rng.random() < 0.1:
                report = report.lost()
            ledger.record(report, 0)
        else:
            draws -= 1
            ledger.consume(draw)
        assert totals.samples < ratio * totals.rows_stored + draw
        ahead = max(warmup, (totals.samples + prefetch * draw) / ratio)
        assert totals.rows_stored <= ahead + (LEASES_PER_ACTOR * actors + 1) * chunk
    assert 2000 <= totals.env_steps < 2000 + chunk
    assert totals.samples >= ratio * totals.rows_stored


def test_with_the_ratio_off_neither_side_waits():
    ledger = open_ledger(Ledger, Settings(samples_per_insert="off", warmup_steps=0), "actor-0")
    for _ in range(100):
        grants = ledger.grant(0, now=0)
        assert len(grants) == LEASES_PER_ACTOR
        for actor, lease in grants:
            ledger.record(stored_chunk(actor, lease, CHUNK), 0)
    assert all(ledger.try_draw(10**9) for _ in range(100))


def test_a_silent_actors_leases_lapse_and_go_to_the_others():
    ledger = open_ledger(Ledger, Settings(steps=2 * CHUNK), "silent")
    assert [actor for actor, _ in ledger.grant(0, now=0)] == ["silent"] * 2
    ledger.add_actor("healthy")
    assert not ledger.grant(0, now=1)
    later = ledger.grant(0, now=LEASE_SECONDS + 1)
    assert "healthy" in dict(later)
    assert {lease.number for _, lease in later} == {2, 3}


def test_a_removed_actors_leases_go_to_the_others_at_once():
    ledger = open_ledger(Ledger, Settings(steps=2 * CHUNK), "dead")
    ledger.grant(0, now=0)
    ledger.add_actor("new")
    ledger.remove_actor("dead")
    assert [actor for actor, _ in ledger.grant(0, now=0)] == ["new"] * 2


def test_replay_that_comes_back_empty_is_warmed_up_again_however_far_ahead_the_actors_were():
    ledger = open_ledger(Ledger, Settings(warmup_steps=5 * CHUNK), "actor-0")
    ledger.restore({"env_steps": 10**6, "rows_stored": 10**6, "samples": 10**6})
    for _ in range(5):
        assert not ledger.try_draw(1)
        ledger.remove_actor("actor-0")
        ledger.add_actor("actor-0")
        actor, lease = ledger.grant(0, now=0)[0]
        ledger.record(stored_chunk(actor, lease, CHUNK), 0)
    assert ledger.try_draw(1)
