"""The compiled call, on one device and on several."""

import logging
import subprocess
import sys
from os import environ

import jax
import numpy as np
import pytest

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core.messages import DeviceBatch
from headrace.core.specs import EnvSpec, trajectory_layout, transition_layout
from headrace.learner.updates import Updates
from tests.compiling import QUICK_XLA

SPEC = EnvSpec({"state": (3,)}, True, 2, None, None)
SMALL = {
    "policy_layers": (8,),
    "critic_layers": (8,),
    "batch_size": 12,
    "updates_per_call": 5,
    "envs_per_actor": 4,
    "chunk_steps": 5,
    "samples_per_insert": 1,
}
KINDS = {
    "sac": {"critic_atoms": 11, "priority_exponent": 0.5},
    "td3": {},
    "ppo": {"entropy_cost": 0.01},
}


def make(algo, devices=None, **more):
    """An agent's updates, and four blocks for them on the device."""
    settings, rng = Settings(**SMALL | KINDS[algo] | more, algo=algo), np.random.default_rng(0)
    agent = make_agent(settings, SPEC)
    layout = (trajectory_layout if algo == "ppo" else transition_layout)(SPEC, agent.extra_fields)
    updates = Updates(agent, layout, settings, devices or jax.devices("cpu"), np.uint32([0, 0]))
    feeds = []
    for rows in rng.random((4, 5, 12, layout.width), np.float32):
        weights = rng.random((5, 12), np.float32) if settings.prioritised else None
        order = None
        if algo == "ppo":
            order, columns = np.int32(rng.permutation(60).reshape(5, 12)), layout.unpack(rows)
            columns["truncated"][:], columns["valid"][:], columns["log_prob"][:] = 0, 1, -2
        feeds.append(updates.put(DeviceBatch(rows, weights, order)))
    return updates, feeds


@pytest.mark.parametrize("algo", KINDS)
def test_ten_updates_a_restore_and_ten_more_equal_twenty_with_no_new_compile(caplog, algo):
    updates, feeds = make(algo)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        early = [updates.start(device_batch, 0) for device_batch in feeds[:2]]
        ends, halfway = [], updates.snapshot()
        for _ in range(2):
            for device_batch in feeds[2:]:
                updates.start(device_batch, 0.5)
            ends.append(updates.snapshot())
            updates.restore(halfway)
    np.testing.assert_equal(*ends)
    assert "Compiling" not in caplog.text
    # What was published outlives the state that later calls donated.
    for kept in (early[0].params, early[0].carry[0]):
        assert float(kept.obs_moments.batches) == (1 if algo == "ppo" else 5)
    assert np.shape(early[0].priorities) == ((5, 12) if algo == "sac" else ())


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_a_block_that_is_not_finite_changes_nothing_and_with_care_only_its_bad_update_goes(algo):
    updates, (device_batch, *_) = make(algo)
    rows, before = np.array(device_batch.rows), updates.snapshot()
    rows[2, 0, 0] = np.nan
    poisoned = updates.put(device_batch._replace(rows=rows))
    assert not np.any(updates.start(poisoned, 0).made)
    np.testing.assert_equal(updates.snapshot() | {"key": 0}, before | {"key": 0})
    updates.be_careful()
    result = updates.start(poisoned, 0)
    assert all(np.isfinite(array).all() for array in updates.snapshot().values())
    if algo == "sac":  # one row of a trajectory is in every batch's advantages
        assert result.made.tolist() == [True, True, False, True, True]
        assert np.isfinite([*result.metrics.values(), *result.priorities.ravel()]).all()
        assert updates.snapshot()["obs_moments/batches"] == 4


def compare_with_one_device(algo):
    one, several = (make(algo, devices) for devices in (jax.devices()[:1], jax.devices()))
    assert len(several[0].devices) == 4, "the most of 5 that share a batch of 12 equally"
    assert several[1][0].rows.addressable_shards[0].data.shape[1] == 3
    results = [
        [updates.start(device_batch, 0) for device_batch in feeds]
        for updates, feeds in (one, several)
    ]
    ends = [updates.snapshot() for updates, _ in (one, several)]
    for a, b in zip(*map(jax.tree.leaves, zip(results, ends, strict=True)), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("algo", KINDS)
def test_several_devices_learn_what_one_does(algo):
    script = f"from tests.learner import test_updates as t; t.compare_with_one_device({algo!r})"
    virtual = QUICK_XLA | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "5"}
    assert subprocess.run([sys.executable, "-c", script], env=environ | virtual).returncode == 0


def first_metrics(*arguments, **settings):
    updates, feeds = make(*arguments, **settings)
    metrics = updates.start(feeds[0], 0).metrics
    assert all(array.dtype.itemsize == 4 for array in updates.snapshot().values())
    return {name: float(value) for name, value in metrics.items()}


def test_bfloat16_stays_near_float32_and_keeps_float32_state():
    exact, rough = (first_metrics("td3", precision=name) for name in ("float32", "bfloat16"))
    assert rough != exact
    assert rough == pytest.approx(exact, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("algo", KINDS)
def test_the_gpu_learns_what_the_cpu_does(algo):
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    with jax.default_matmul_precision("highest"):
        on_cpu, on_gpu = (first_metrics(algo, jax.devices(name)) for name in ("cpu", "gpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)
