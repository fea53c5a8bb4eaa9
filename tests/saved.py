"""Run folders that hold a policy of the test's choosing, with no training."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.policies.policy import Policy, PolicySpec
from headrace.runs import folder
from headrace.runs.checkpoints import Checkpoints

FIXTURES = Path(__file__).parent / "fixtures"


def new_run(settings: Settings) -> Path:
    """Makes the folder of a run that has no checkpoint yet."""
    path = folder.claim(settings, folder.MARK)
    folder.store_settings(path, settings)
    return path


def policy(obs_shape, outputs, hidden=(), scale=1.0, **spec_fields):
    """A policy with random weights of this scale, for observations near 0."""
    rng = np.random.default_rng(0)
    size = int(np.prod(obs_shape))
    arrays = {"obs_mean": np.zeros(size), "obs_std": np.ones(size)}
    for n, (fan_in, fan_out) in enumerate(pairwise((size, *hidden, outputs))):
        arrays[f"kernel_{n}"] = scale * rng.normal(size=(fan_in, fan_out)) / np.sqrt(fan_in)
        arrays[f"bias_{n}"] = scale * rng.normal(size=fan_out) / 4
    defaults = {
        "obs_key": "state",
        "obs_clip": 10.0,
        "activation": "relu",
        "squash": "tanh",
        "action_low": (-1.0,) * outputs,
        "action_high": (1.0,) * outputs,
        "control_period": None,
    }
    spec = PolicySpec(obs_shape=obs_shape, hidden_layers=hidden, **defaults | spec_fields)
    return Policy(spec, {name: np.float32(x) for name, x in arrays.items()})


def run(out: Path, saved_policy: Policy, **settings) -> Path:
    """Makes the folder of a run whose one checkpoint holds this policy."""
    path = new_run(Settings(out=str(out), **settings))
    Checkpoints(path).save(Checkpoint(saved_policy, 1000, 10), 0.0)
    return path
