"""`check` finds a `mirror` that the env's own steps contradict."""

import pytest

from headrace.config.settings import Settings
from headrace.envs.engines.xla_envs import XlaEnvs
from headrace.envs.loading import open_envs
from headrace.envs.robots import barkour
from headrace.envs.tasks.jax_task import JaxTask
from headrace.tools.mirror_check import findings
from headrace.tools.simulator import prepare
from tests import mirror_toys, toys


def findings_of(toy):
    task = JaxTask(toy(), 20)
    return findings(task, XlaEnvs(task, 64), 64, 100)


@pytest.mark.parametrize("toy", [mirror_toys.Cart, mirror_toys.OneSided, toys.Homing])
def test_a_right_mirror_passes_and_so_does_none(toy):
    assert findings_of(toy) == ([], [])


@pytest.mark.parametrize(
    ("toy", "words"),
    [
        (mirror_toys.WrongSpeed, "obs['state'][1]"),
        (mirror_toys.WrongGoal, "in the reward."),
        (mirror_toys.WrongAction, "the dynamics disagree with mirror ("),
        (mirror_toys.NoInverse, "is not its own inverse"),
    ],
)
def test_a_wrong_mirror_is_a_problem(toy, words):
    (problem,), _ = findings_of(toy)
    assert words in problem


def test_a_mirror_that_weights_cannot_follow_is_only_a_warning():
    problems, (warning,) = findings_of(mirror_toys.Mixing)
    assert not problems
    assert warning.startswith("--symmetry cannot be used")


@pytest.mark.slow
def test_barkours_mirror_passes_and_a_wrong_sign_or_leg_in_it_is_found(monkeypatch):
    task, engine = prepare(Settings(env="barkour_joystick"))
    envs = open_envs(task, engine, 64)
    assert findings(task, envs, 64, 200) == ([], [])
    mistakes = {
        "SPIN": barkour.VECTOR,
        "_MIRRORED_MOTORS": barkour._MIRRORED_JOINTS,
    }
    for name, wrong in mistakes.items():
        with monkeypatch.context() as patch:
            patch.setattr(barkour, name, wrong)
            problems, _ = findings(task, envs, 64, 200)
        assert problems, name
