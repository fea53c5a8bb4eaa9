"""The compiled call, on one device and on several."""

import logging
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core.messages import DeviceBatch
from headrace.data_mode import data_mode
from headrace.learner.updates import Updates
from headrace.policies.spaces import EnvSpec

SPEC = EnvSpec({"state": (3,)}, True, 2, None, None)
SMALL = {  # a block is [5, 12] rows, as transitions or as trajectories
    "policy_layers": (8,),
    "critic_layers": (8,),
    "batch_size": 12,
    "updates_per_call": 5,
    "envs_per_actor": 4,
    "chunk_steps": 5,
    "samples_per_insert": 1,
}
ALGOS = {
    "sac": {"critic_atoms": 11, "priority_exponent": 0.5},
    "td3": {},
    "ppo": {"entropy_cost": 0.01},
}


def updates_and_blocks(algo, devices=None, **overrides):
    """An agent's `Updates`, and four random blocks for it on the device."""
    settings = Settings(**SMALL | ALGOS[algo] | overrides, algo=algo)
    mode = data_mode(settings)
    agent = make_agent(settings, SPEC)
    layout = mode.layout(SPEC, agent.extra_fields)
    devices = devices or jax.devices("cpu")
    updates = Updates(
        agent, layout, mode.block_spec, devices, np.uint32([0, 0]), settings.in_process
    )
    rng = np.random.default_rng(0)
    blocks = []
    for rows in rng.random((4, 5, 12, layout.width), np.float32):
        block = DeviceBatch(rows)
        if mode.block_spec.has_weights:
            block = block._replace(weights=rng.random((5, 12), np.float32))
        if mode.block_spec.has_order:
            block = block._replace(order=np.int32(rng.permutation(60).reshape(5, 12)))
            columns = layout.unpack(rows)
            columns["truncated"][:] = 0
            columns["valid"][:] = 1
            columns["log_prob"][:] = -2
        blocks.append(updates.put(block))
    return updates, blocks


@pytest.fixture(scope="module", params=ALGOS)
def algo(request):
    return request.param


@pytest.fixture(scope="module")
def compiled(algo):
    return updates_and_blocks(algo)


@pytest.fixture
def fresh(compiled):
    """The compiled updates and their blocks. The first state is put back afterwards."""
    updates, _ = compiled
    first_state = updates.snapshot()
    yield compiled
    updates.restore(first_state)


def test_ten_updates_a_restore_and_ten_more_equal_twenty_with_no_new_compile(caplog, fresh):
    updates, blocks = fresh
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for block in blocks[:2]:
            updates.start(block, 0)
        halfway = updates.snapshot()
        ends = []
        for _ in range(2):
            for block in blocks[2:]:
                updates.start(block, 0.5)
            ends.append(updates.snapshot())
            updates.restore(halfway)
    np.testing.assert_equal(*ends)
    assert "Compiling" not in caplog.text


def test_a_result_outlives_the_state_that_later_calls_donate(algo, fresh):
    updates, blocks = fresh
    first, *_ = [updates.start(block, 0) for block in blocks]
    state, _ = first.carry
    for kept in (first.params, state):
        assert float(kept.obs_moments.batches) == (1 if algo == "ppo" else 5)


def test_only_prioritised_replay_gets_priorities(algo, fresh):
    updates, blocks = fresh
    priorities = updates.start(blocks[0], 0).priorities
    assert np.shape(priorities) == ((5, 12) if algo == "sac" else ())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sac", "ppo"])
def test_a_block_that_is_not_finite_changes_nothing_and_with_care_only_its_bad_update_goes(name):
    updates, (block, *_) = updates_and_blocks(name)
    before = updates.snapshot()
    rows = np.array(block.rows)
    rows[2, 0, 0] = np.nan
    poisoned = updates.put(block._replace(rows=rows))
    assert not np.any(updates.start(poisoned, 0).applied)
    np.testing.assert_equal(updates.snapshot() | {"key": 0}, before | {"key": 0})
    updates.check_each_update()
    result = updates.start(poisoned, 0)
    assert all(np.isfinite(array).all() for array in updates.snapshot().values())
    if name == "sac":  # one row of a trajectory is in every batch's advantages
        assert result.applied.tolist() == [True, True, False, True, True]
        assert np.isfinite([*result.metrics.values(), *result.priorities.ravel()]).all()
        assert updates.snapshot()["obs_moments/batches"] == 4


def every_output(updates, blocks):
    """The arrays of each block's result, and then of the last state."""
    results = [updates.start(block, 0) for block in blocks]
    return jax.tree.leaves((results, updates.snapshot()))


def assert_no_device_does_the_whole_batch(algo, program):
    """A device's program has arrays for its 3 rows of a batch, and none of floats for all 12."""
    assert "f32[3,8]" in program, "a hidden layer"
    assert "all-reduce" in program, "of the gradients"
    assert "f32[12,8]" not in program
    if algo == "sac":
        assert "f32[3,11]" in program, "the projected atoms"
        assert "f32[12,11]" not in program


def compare_with_one_device(algo):
    """Runs in a process that has five virtual devices."""
    updates, blocks = updates_and_blocks(algo, jax.devices())
    assert len(updates.devices) == 4, "the most of 5 that share a batch of 12 equally"
    assert updates.idle_devices == 1
    assert blocks[0].rows.addressable_shards[0].data.shape[1] == 3
    assert_no_device_does_the_whole_batch(algo, updates.compiled.as_text())
    on_one = every_output(*updates_and_blocks(algo, jax.devices()[:1]))
    for expected, actual in zip(on_one, every_output(updates, blocks), strict=True):
        np.testing.assert_allclose(expected, actual, atol=2e-5, rtol=1e-4)


@pytest.mark.slow
def test_several_devices_learn_what_one_does(algo):
    script = f"from tests.learner import test_updates as t; t.compare_with_one_device({algo!r})"
    virtual = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "5"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | virtual, check=True)


def first_metrics(algo, devices=None, **overrides):
    updates, blocks = updates_and_blocks(algo, devices, **overrides)
    metrics = updates.start(blocks[0], 0).metrics
    assert all(array.dtype.itemsize == 4 for array in updates.snapshot().values())
    return {name: float(value) for name, value in metrics.items()}


def test_bfloat16_stays_near_float32_and_keeps_float32_state():
    exact = first_metrics("td3", precision="float32")
    rough = first_metrics("td3", precision="bfloat16")
    assert rough != exact
    assert rough == pytest.approx(exact, abs=1e-3)


@pytest.mark.gpu
def test_the_gpu_learns_what_the_cpu_does(algo):
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    on_cpu = first_metrics(algo, jax.devices("cpu"))
    on_gpu = first_metrics(algo, jax.devices("gpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


@pytest.mark.gpu
def test_a_repeatable_gpu_gives_the_same_numbers_twice():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    runs = [updates_and_blocks("sac", jax.devices("gpu"), in_process=True) for _ in range(2)]
    np.testing.assert_equal(*(jax.device_get(every_output(*run)) for run in runs))
