import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from headrace.config.settings import Settings
from headrace.envs.engines.engine import Engine
from headrace.launch.prepare import inspection_cache, inspection_process
from tests import toys
from tests.waiting import wait_for

FAST = Settings(env="fast")


def findings():
    """The survey and the trusted engine, and whether a process was started for them."""
    with closing(inspection_process.begin(FAST, lambda phase: None)) as flight:
        found = [wait_for(lambda: flight.poll(1))]
        while not (isinstance(found[-1], Engine) and found[-1].trusted):
            found.append(wait_for(lambda: flight.poll(1)))
        return (found[0], found[-1]), isinstance(flight, inspection_process.Preflight)


def test_a_built_in_env_is_loaded_once_and_its_actors_need_no_jax(empty_cache):
    first, has_loaded = findings()
    assert has_loaded
    assert findings() == (first, False)
    script = f"""
import pathlib, sys
from headrace.core.peers import Peers
from headrace.config.settings import Settings
from headrace.launch.prepare import inspection_cache
from headrace.launch.runtime import assembly
from headrace.launch.plan import Placement, Plan
survey, engine = inspection_cache.recall(pathlib.Path({str(inspection_cache.place(FAST))!r}))
plan = Plan(Settings(env="fast"), survey, Placement(1, 1, "cpu", 1, 0), engine, 0, 0, 0)
for name in ("actor-0", "evaluator", "shard-0"):
    assembly.build(name, 0, plan, Peers(), None)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

    path = inspection_cache.place(FAST)
    path.write_bytes(path.read_bytes()[:-1])
    assert inspection_cache.recall(path) == []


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
def test_a_setting_that_changes_the_findings_has_its_own_place(change):
    assert inspection_cache.place(replace(FAST, **change)) != inspection_cache.place(FAST)


def test_a_sweep_shares_one_place():
    other = replace(FAST, seed=3, learning_rate=0.1, batch_size=8, steps=5)
    assert inspection_cache.place(other) == inspection_cache.place(FAST) is not None


def test_an_edited_library_or_a_jax_variable_changes_the_place(tmp_path, monkeypatch):
    model = tmp_path / "some_library" / "assets" / "ant.xml"
    model.parent.mkdir(parents=True)
    model.write_text("light")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(inspection_cache, "_PACKAGES", ("some_library",))
    places = [inspection_cache.place(FAST)]
    model.write_text("heavier")
    places.append(inspection_cache.place(FAST))
    monkeypatch.setenv("JAX_THREEFRY_PARTITIONABLE", "0")
    assert len({*places, inspection_cache.place(FAST)}) == 3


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
def test_nothing_of_the_users_is_remembered(change):
    assert inspection_cache.place(replace(FAST, **change)) is None
