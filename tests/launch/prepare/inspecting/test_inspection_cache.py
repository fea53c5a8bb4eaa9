"""The cache of a built-in env's inspection, and what its key depends on."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from headrace.config.settings import Settings
from headrace.launch.prepare.inspecting import inspection_cache
from headrace.launch.prepare.inspecting.inspection_cache import path_for
from headrace.launch.prepare.inspecting.inspector import Inspector
from headrace.monitor.display import Display
from headrace.system.signals import Signals
from tests import toys

FAST = Settings(env="fast")


def inspect():
    """The finished inspection of `FAST`, and whether a process was started for it."""
    with (
        closing(Display()) as display,
        closing(Inspector(FAST, None, Signals(), display)) as inspector,
    ):
        return inspector.wait_for_inspection(), inspector.has_child_process


def test_a_built_in_env_is_loaded_once_and_its_actors_need_no_jax(empty_cache):
    first, has_loaded = inspect()
    assert has_loaded
    assert first.engine.trusted
    assert inspect() == (first, False)
    path = path_for(FAST)
    script = f"""
import pathlib, sys
from headrace.core.peers import Peers
from headrace.config.settings import Settings
from headrace.launch.prepare.inspecting import inspection_cache
from headrace.launch.runtime import assembly
from headrace.launch.plan import Placement, Plan
cached = inspection_cache.load(pathlib.Path({str(path)!r}))
placement = Placement(1, 1, "cpu", 1, 0)
plan = Plan(Settings(env="fast"), cached.env_info, placement, cached.engine, 0, 0, 0)
for name in ("actor-0", "evaluator", "shard-0"):
    assembly.build(name, 0, plan, Peers(), None)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

    path.write_bytes(path.read_bytes()[:-1])
    assert inspection_cache.load(path) is None


@pytest.mark.parametrize(
    "change",
    [
        {"env": "ant"},
        {"backend": "spring"},
        {"episode_length": 7},
        {"action_repeat": 2},
        {"policy_obs": "other"},
        {"algo": "ppo"},
        {"critic_atoms": 5},
        {"policy_layers": (8,)},
        {"engine": "xla"},
    ],
    ids=str,
)
def test_a_setting_that_changes_the_inspection_has_its_own_file(change):
    assert path_for(replace(FAST, **change)) != path_for(FAST)


def test_a_sweep_shares_one_file():
    other = replace(FAST, seed=3, learning_rate=0.1, batch_size=8, steps=5)
    assert path_for(other) == path_for(FAST) is not None


def test_an_edited_library_or_a_jax_variable_changes_the_file(tmp_path, monkeypatch):
    model = tmp_path / "some_library" / "assets" / "ant.xml"
    model.parent.mkdir(parents=True)
    model.write_text("light")
    monkeypatch.syspath_prepend(tmp_path)
    packages = ["some_library"]
    paths = {path_for(FAST, packages)}
    model.write_text("heavier")
    paths.add(path_for(FAST, packages))
    monkeypatch.setenv("JAX_THREEFRY_PARTITIONABLE", "0")
    paths.add(path_for(FAST, packages))
    assert len(paths) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"env": toys.named("Homing")},
        {"env": "gymnasium:Pendulum-v1"},
        {"env_args": {"model": "mine.xml"}},
        {"randomize": "mine.py:randomize"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_nothing_of_the_users_is_cached(change):
    assert path_for(replace(FAST, **change)) is None
