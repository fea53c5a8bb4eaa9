"""Warnings of waste, and the presets that they point to."""

import re

import pytest

from headrace.config import loader
from headrace.config.settings import ALGOS
from headrace.envs.sources import BUILT_IN
from headrace.launch.prepare import advice


def warnings(device, **given):
    """The advice for Ant's preset with these changes."""
    settings = loader.with_preset(loader.gather({"env": "ant"} | given), device)
    is_gymnasium = settings.env.startswith("gymnasium:")
    return list(advice.wasteful_settings(settings, device, is_gymnasium))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize("algo", ALGOS)
def test_every_preset_is_allowed_and_wastes_nothing(algo, device):
    others = ("mine.py:make", "playground:CheetahRun", "gymnasium:CartPole-v1", "gymnasium:Other")
    for env in (*BUILT_IN, *others):
        teacher = "run" if algo == "distill" else None
        assert warnings(device, env=env, algo=algo, teacher=teacher) == []


@pytest.mark.parametrize(
    ("device", "given", "flag"),
    [
        ("cpu", {"envs_per_actor": 4}, "envs-per-actor"),
        ("cpu", {"envs_per_actor": 32, "chunk_steps": 1}, "chunk-steps"),
        ("gpu", {"batch_size": 32}, "batch-size"),
        ("gpu", {"batch_size": 1024, "updates_per_call": 1}, "updates-per-call"),
        ("gpu", {"critic_layers": "64,64"}, "critic-layers"),
    ],
)
def test_waste_gets_a_warning_whose_value_mends_it(device, given, flag):
    [warning] = warnings(device, **given)
    better = re.search(rf"--{flag} ([\d,]*\d)", warning)[1]
    assert warnings(device, **given | {flag.replace("-", "_"): better}) == []
