import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from headrace.core.settings import Settings
from headrace.envs.plan import Engine
from headrace.launch import preflight, remembered
from tests import toys
from tests.waiting import wait_for

FAST = Settings(env="fast")


def findings():
    """The survey and the trusted engine, and whether a process was started for them."""
    with closing(preflight.begin(FAST, lambda phase: None)) as flight:
        found = [wait_for(lambda: flight.poll(1))]
        while not (isinstance(found[-1], Engine) and found[-1].trusted):
            found.append(wait_for(lambda: flight.poll(1)))
        return (found[0], found[-1]), isinstance(flight, preflight.Preflight)


def test_a_built_in_env_is_loaded_once_and_its_actors_need_no_jax(empty_cache):
    first, has_loaded = findings()
    assert has_loaded
    assert findings() == (first, False)
    script = f"""
import pathlib, sys
from headrace.core.roles import Peers
from headrace.core.settings import Settings
from headrace.launch import assembly, remembered
from headrace.launch.plan import Placement, Plan
survey, engine = remembered.recall(pathlib.Path({str(remembered.place(FAST))!r}))
plan = Plan(Settings(env="fast"), survey, Placement(1, 1, "cpu", 1, 0), engine, 0, 0, 0)
for name in ("actor-0", "evaluator", "shard-0"):
    assembly.build(name, 0, plan, Peers(), None)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

    path = remembered.place(FAST)
    path.write_bytes(path.read_bytes()[:-1])
    assert remembered.recall(path) == []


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
    assert remembered.place(replace(FAST, **change)) != remembered.place(FAST)


def test_a_sweep_shares_one_place():
    other = replace(FAST, seed=3, learning_rate=0.1, batch_size=8, steps=5)
    assert remembered.place(other) == remembered.place(FAST) is not None


def test_an_edited_library_or_a_jax_variable_changes_the_place(tmp_path, monkeypatch):
    model = tmp_path / "some_library" / "assets" / "ant.xml"
    model.parent.mkdir(parents=True)
    model.write_text("light")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(remembered, "_PACKAGES", ("some_library",))
    places = [remembered.place(FAST)]
    model.write_text("heavier")
    places.append(remembered.place(FAST))
    monkeypatch.setenv("JAX_THREEFRY_PARTITIONABLE", "0")
    assert len({*places, remembered.place(FAST)}) == 3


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
    assert remembered.place(replace(FAST, **change)) is None
