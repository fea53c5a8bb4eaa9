"""Which GPUs a learner gets, what it mirrors on them, and whether every preset fits."""

from dataclasses import replace

import pytest
from mujoco_playground import registry

from headrace import BadInput
from headrace.config import loader, presets, short_runs
from headrace.config.settings import ALGOS, SETTINGS, Settings
from headrace.core.specs import transition_layout
from headrace.envs.sources import BUILT_IN
from headrace.launch.prepare import advice
from headrace.launch.prepare.resources import sizing
from headrace.system.gpus import Gpus
from headrace.system.machine import Machine
from tests.launch.prepare.resources.test_sizing import ANT, GB, SPEC

ENVS = (
    *BUILT_IN,
    *(f"playground:{task}" for task in registry.ALL_ENVS),
    *("mine.py:make", "gymnasium:CartPole-v1", "gymnasium:Pendulum-v1", "gymnasium:Other-v0"),
)


def machine(cards, card_gb=12, memory_gb=64):
    return Machine(16, memory_gb * GB, Gpus(tuple(map(str, range(cards))), int(card_gb * GB)))


def place(on, **settings):
    return sizing.place(Settings(**settings), ANT, on)


def test_a_learner_takes_every_gpu_or_as_many_as_it_is_told():
    assert place(machine(4)).gpus.ids == ("0", "1", "2", "3")
    assert place(machine(4), gpus=2).gpus.ids == ("0", "1")
    assert place(machine(4), gpus=0).device == "cpu"


@pytest.mark.parametrize(
    ("on", "settings", "message"),
    [
        (machine(2), {"gpus": 4}, "4 were asked for, and this machine has 2"),
        (machine(0), {"gpus": 1}, "JAX finds none"),
        (machine(2), {"gpus": 2, "device": "cpu"}, "does not go with device cpu"),
        (machine(2), {"gpus": 0, "device": "gpu"}, "does not go with device gpu"),
        (machine(4), {"gpus": 3}, "512 does not split evenly over 3. Use --batch-size 513"),
        (machine(1, 1), {"batch_size": 2**17}, "GB on a GPU, and may take 1.0 GB"),
        (
            machine(1, 0.6),
            {"device_replay": "on", "warmup_steps": 10**6},
            "Use --device-replay off",
        ),
    ],
)
def test_gpus_that_cannot_serve_are_refused(on, settings, message):
    with pytest.raises(BadInput, match=message):
        place(on, **settings)


def test_replay_is_mirrored_on_a_gpu_with_room_or_when_asked():
    assert place(machine(1)).mirror_rows == 10**6
    assert place(machine(0), device_replay="on").mirror_rows == 10**6
    assert place(machine(0)).mirror_rows == 0
    assert place(machine(1), device_replay="off").mirror_rows == 0
    assert place(machine(1), device_replay="on", algo="ppo").mirror_rows == 0


def test_replay_larger_than_the_cards_is_sampled_whole_unless_a_mirror_is_asked_for():
    large = Settings(replay_capacity=60 * 10**6)  # 15.6 GB
    placement = sizing.place(large, ANT, machine(1))
    assert placement.mirror_rows == 0
    assert "crosses from the host" in next(advice.replay_beyond_device(large, placement))
    asked = replace(large, device_replay="on")
    placement = sizing.place(asked, ANT, machine(1))
    assert 9 * GB < placement.mirror_rows * ANT.layout.row_bytes < 11.5 * GB
    assert "of the newest are sampled" in next(advice.replay_beyond_device(asked, placement))
    placement = sizing.place(large, ANT, machine(2))
    assert placement.mirror_rows == large.replay_capacity
    assert not list(advice.replay_beyond_device(large, placement))


@pytest.mark.parametrize(
    ("on", "settings", "at_once"),
    [
        (machine(4), {}, 4),
        (machine(4), {"gpus": 2}, 2),
        (machine(1), {}, 4),
        (machine(1), {"replay_capacity": 15 * 10**6}, 2),
        (machine(1, 1.7), {"device_replay": "off"}, 3),
    ],
)
def test_four_seeds_run_at_once_as_far_as_the_gpus_allow(on, settings, at_once):
    assert sizing.runs_at_once(Settings(**settings), ANT, on, 4) == at_once


@pytest.mark.parametrize("algo", ALGOS)
def test_every_preset_is_sane_on_both_devices(algo):
    """Memory is checked with rows of 400 observations, which are wider than a humanoid's."""
    wide = replace(ANT, layout=transition_layout(replace(SPEC, obs={"state": (400,)})))
    laptop = machine(1, card_gb=6, memory_gb=8)
    of_the_task = SETTINGS.keys() - presets.DEVICE_SETTINGS - {"preset"}
    for env in ENVS:
        given = {"env": env, "algo": algo, "teacher": "run" if algo == "distill" else None}
        cpu, gpu = (loader.with_preset(given, on) for on in ("cpu", "gpu"))
        assert all(getattr(cpu, name) == getattr(gpu, name) for name in of_the_task), env
        assert gpu.batch_size >= short_runs.SMALLEST_GPU_BATCH, env
        assert sizing.place(replace(cpu, device="cpu"), wide, laptop).device == "cpu"
        placement = sizing.place(gpu, wide, laptop)
        if gpu.on_policy:
            assert rollouts(gpu) >= min(rollouts(cpu), short_runs.ENOUGH_ROLLOUTS) >= 90, env
        else:
            assert placement.mirror_rows == gpu.replay_capacity, env
            assert updates(gpu) >= min(updates(cpu), short_runs.ENOUGH_UPDATES) >= 2000, env
            assert gpu.warmup_steps <= gpu.steps / 10, env
        assert gpu.steps >= 4 * gpu.eval_every, env


def rollouts(settings):
    return settings.steps // settings.block_rows


def updates(settings):
    return settings.steps * settings.ratio // settings.batch_size
