"""Patches to other libraries hold while an env needs them, and are then undone."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from mujoco import mjx

import headrace
from headrace import BadInput
from headrace.config import loader
from headrace.envs import compat
from headrace.tools.check import check
from tests import gym_toys, toys
from tests.envs.helpers import PLAYGROUND_FACTORIES, load
from tests.running import HEADRACE, started

STOCK_CLIP = jnp.clip


class OldClip(toys.Homing):
    """Earns its action, clipped by the old keywords to [0.25, 0.5]."""

    def step(self, state, action):
        return state.replace(reward=jnp.clip(action[0], a_min=0.25, a_max=0.5))


class OldClipInGymnasium(gym_toys.Echo):
    """Earns 0.5, from a call of JAX in every step."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(jnp.clip(action[0], a_min=0.25, a_max=0.5)), *rest


def is_clip_patched():
    return jnp.clip is not STOCK_CLIP


def test_fluid_forces_work_though_brax_names_an_argument_that_jax_has_dropped():
    assert load("swimmer").spec.action_size == 2
    assert not is_clip_patched()


def test_clip_takes_its_old_keywords_only_while_it_is_patched():
    with compat.patched():
        assert jnp.clip(np.arange(4), a_min=1, a_max=2).tolist() == [1, 1, 2, 2]
    with pytest.raises(TypeError, match="unexpected keyword"):
        jnp.clip(np.arange(4), a_min=1, a_max=2)


@pytest.mark.parametrize(
    ("env", "engine"), [(OldClip, "lanes"), (OldClip, "xla"), (OldClipInGymnasium, "auto")]
)
def test_an_env_with_the_old_keywords_steps_on_every_engine_and_leaves_clip_alone(env, engine):
    envs = headrace.make_vec_env(env, 1, engine=engine)
    envs.reset(seed=0)
    assert envs.step(np.ones((1, 1)))[1].tolist() == [0.5]
    assert not is_clip_patched()


def test_a_tool_that_loads_an_env_leaves_clip_alone():
    assert check(loader.resolve({"env": OldClip}), timing_seconds=0.01).ok
    assert not is_clip_patched()


def test_the_patches_are_undone_after_an_env_that_raises():
    originals = (mjx.put_model, mujoco.get_mju_user_warning())
    with pytest.raises(BadInput, match="no such joint"):
        load(toys.Raising)
    assert not is_clip_patched()
    assert (mjx.put_model, mujoco.get_mju_user_warning()) == originals


def test_nested_patches_last_until_the_outermost_ends():
    with compat.patched():
        with compat.patched():
            pass
        assert is_clip_patched()
    assert not is_clip_patched()


def test_patches_that_overlap_on_two_threads_last_until_the_later_ends():
    second_entered = threading.Event()
    first_left = threading.Event()
    put_model = mjx.put_model

    def second():
        with compat.patched():
            second_entered.set()
            assert first_left.wait(30)
            return is_clip_patched()

    with ThreadPoolExecutor(1) as pool:
        with compat.patched():
            was_still_patched = pool.submit(second)
            assert second_entered.wait(30)
        first_left.set()
        assert was_still_patched.result()
    assert not is_clip_patched()
    assert mjx.put_model is put_model


def test_naming_and_stepping_a_registered_gymnasium_env_imports_no_jax():
    program = """
import sys
import headrace.actors.opening
from headrace.config.settings import TaskSettings
from headrace.envs import sources
from headrace.envs.loading import load_task

sources.locate(TaskSettings(env="ant"))
sources.locate(TaskSettings(env="playground:CheetahRun"))
load_task(TaskSettings(env="gymnasium:CartPole-v1"))
print(sorted({"jax", "brax", "mujoco"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_playgrounds_reacher_loads_though_it_misreads_mujocos_version():
    assert load("playground:ReacherHard").spec.action_size == 2


@pytest.mark.slow
def test_an_env_that_asks_for_warp_is_checked_on_jax_and_may_import_warp(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(PLAYGROUND_FACTORIES)
    with started([*HEADRACE, "check", "--json", f"--env={file}:pendulum"]) as job:
        result = json.loads(job.finish()[0])
    assert (result["ok"], result["engine"]) == (True, "lanes")


def test_warp_in_the_env_args_runs_on_jax():
    task = load("playground:PendulumSwingup", env_args="impl=warp")
    assert task.env.mjx_model.impl.value == "jax"


def test_a_model_that_is_already_on_warp_is_refused_with_the_way_out():
    def make():
        from mujoco_playground import registry

        env = registry.load("PendulumSwingup")
        env._mjx_model = mjx.put_model(env.mj_model, None, "warp")
        return env

    with pytest.raises(BadInput, match='Set impl="jax"'):
        load(make)
