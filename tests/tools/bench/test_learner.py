"""`bench learner`. These tests need only what a bare GPU machine has, and pytest."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import jax
import pytest

from headrace.tools.bench import learner
from tests.paths import ROOT

OUR_OTHER_DEPENDENCIES = """brax cloudpickle filelock fsspec llvmlite mujoco platformdirs psutil ray
    safetensors tensorboardX threadpoolctl tomli_w upath"""
TINY_SWEEP_WITHOUT_THEM = f"""
import sys
sys.modules.update(dict.fromkeys({OUR_OTHER_DEPENDENCIES.split()}))
import json
from dataclasses import asdict, replace
import headrace.tools.bench_learner
from headrace.tools.bench import learner as bench
tiny = dict(critic_layers=(8,), policy_layers=(8,), critic_atoms=1, replay_capacity=20_000)
settings = replace(bench.preset("cpu"), batch_size=16, updates_per_call=4, **tiny)
print(json.dumps([asdict(row) for row in bench.sweep(settings, (16, 128), seconds=0.02)]))
"""


def python(*arguments):
    """What Python prints when it is run with these arguments in the repository."""
    command = [sys.executable, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.slow
def test_it_needs_only_jax_flax_optax_and_numpy():
    rows = json.loads(python("-c", TINY_SWEEP_WITHOUT_THEM))
    assert [row["batch_size"] for row in rows] == [16, 128]
    for row in rows:
        assert min(row["samples_per_second"], row["resident_samples_per_second"]) > 0
        assert row["mirror_samples_per_second"] > 0
        assert 0 <= row["device_wait"] <= 1
        assert 0 <= (row["transfer_overlap"] or 0) <= 1


@pytest.mark.slow
def test_it_runs_as_the_module_that_the_manual_names():
    assert "--json" in python("-m", "headrace.tools.bench_learner", "--help")


@pytest.mark.gpu
def test_the_gpu_preset_learns_from_prefetched_blocks_on_the_gpu():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    settings = replace(learner.preset("gpu"), replay_capacity=100_000)
    with closing(learner.Trial(settings, *learner.local_shard(100_000))) as trial:
        trial.fed(0.2)
        status = trial.learner.status()
    assert {device.platform for device in trial.learner.updates.devices} == {"gpu"}
    assert status.gradient_steps >= 5 * settings.updates_per_call
    assert status.totals.skipped_updates == 0
