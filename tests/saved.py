"""Run folders that hold a policy of our choosing, with no training."""

from pathlib import Path

import numpy as np

from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.policies.policy import Policy, PolicySpec
from headrace.runs import folder
from headrace.runs.checkpoints import Checkpoints

FIXTURES = Path(__file__).parent / "fixtures"


def new_run(settings):
    folder.store_settings(path := folder.claim(settings, folder.MARK), settings)
    return path


def policy(obs_shape, outputs, hidden=(), scale=1.0, **policy_spec):
    """Random weights of this scale, for observations near 0."""
    rng, size = np.random.default_rng(0), int(np.prod(obs_shape))
    arrays = {"obs_mean": np.zeros(size), "obs_std": np.ones(size)}
    for n, (fan_in, fan_out) in enumerate(zip((size, *hidden), (*hidden, outputs), strict=True)):
        arrays[f"kernel_{n}"] = scale * rng.normal(size=(fan_in, fan_out)) / np.sqrt(fan_in)
        arrays[f"bias_{n}"] = scale * rng.normal(size=fan_out) / 4
    usual = {
        "obs_key": "state",
        "obs_clip": 10.0,
        "activation": "relu",
        "squash": "tanh",
        "action_low": (-1.0,) * outputs,
        "action_high": (1.0,) * outputs,
        "control_period": None,
    }
    policy_spec = PolicySpec(obs_shape=obs_shape, hidden_layers=hidden, **usual | policy_spec)
    return Policy(policy_spec, {name: np.float32(x) for name, x in arrays.items()})


def run(out, saved, **settings):
    path = new_run(Settings(out=str(out), **settings))
    Checkpoints(path).save(Checkpoint(saved, 1000, 10), 0.0)
    return path
