"""Playground's robots find their models, and no env is left on Warp."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import compat, sources
from headrace.envs.robots import menagerie
from headrace.envs.robots.menagerie import Menagerie
from headrace.tools import catalogue
from tests.running import started

FACTORIES = """
def by_registry():
    from mujoco_playground import registry

    return registry.load("Op3Joystick")


def by_subclass():
    from mujoco_playground._src.locomotion.op3.joystick import Joystick

    return type("Mine", (Joystick,), {})()


def pendulum():
    import warp  # noqa: F401
    from mujoco_playground import registry

    return registry.load("PendulumSwingup")
"""


def settings(env, **others):
    return loader.resolve({"env": env, **others})


def robot_tasks():
    with compat.patched():
        from mujoco_playground import locomotion, manipulation
    return locomotion.ALL_ENVS + manipulation.ALL_ENVS


@pytest.fixture
def factories(tmp_path):
    (tmp_path / "mine.py").write_text(FACTORIES)
    return tmp_path / "mine.py"


@pytest.fixture
def no_wheels(monkeypatch):
    monkeypatch.setitem(sys.modules, menagerie.WHEELS[0], None)


def checkout(folder):
    (folder / "unitree_go1").mkdir(parents=True)
    (folder / "unitree_go1" / "go1.xml").write_text("<mujoco/>")
    return folder


@pytest.mark.slow
def test_every_robot_task_loads_on_jax():
    loaded = {
        name: sources.load(settings(f"playground:{name}")).mjx_model for name in robot_tasks()
    }
    assert len(loaded) == 29
    assert {model.impl.value for model in loaded.values()} == {"jax"}


@pytest.mark.parametrize("impl", ["jax", "warp"])
def test_aero_loads_though_its_config_has_no_impl(impl):
    env = sources.load(settings("playground:AeroCubeRotateZAxis", env_args={"impl": impl}))
    assert env.action_size == 7


@pytest.mark.parametrize("factory", ["by_registry", "by_subclass"])
@pytest.mark.slow
def test_a_users_robot_loads_with_no_git_and_nowhere_to_write(factory, factories):
    program = f"""
import sys
from headrace.config.settings import Settings
from headrace.envs import compat, sources

print(sources.load(Settings(env="{factories}:{factory}")).action_size)
print(sys.modules["mujoco_playground._src.mjx_env"].EXTERNAL_DEPS_PATH.exists())
"""
    bare = {"PATH": "", "HEADRACE_CACHE_DIR": os.path.join(os.devnull, "cache")}
    with started([sys.executable, "-c", program], env=bare) as job:
        assert job.finish()[0].split() == ["20", "False"]


def test_the_list_of_envs_has_the_robots_apart_from_dm_control():
    robots, _, others = "\n".join(catalogue.lines()).partition("DM Control")
    assert set(robot_tasks()) <= set(robots.replace(",", " ").split())
    assert ("CheetahRun" in robots, "CheetahRun" in others) == (False, True)


def test_a_named_checkout_goes_before_the_wheels_and_they_before_playgrounds_copy(
    tmp_path, monkeypatch
):
    models = Menagerie(checkout(tmp_path / "own"), "0" * 40)
    assert menagerie.WHEELS[0] in (models / "unitree_go1").parts
    monkeypatch.setenv(menagerie.VARIABLE, str(checkout(tmp_path / "named")))
    assert models / "unitree_go1/go1.xml" == tmp_path / "named/unitree_go1/go1.xml"


@pytest.mark.usefixtures("no_wheels")
def test_without_the_wheels_playgrounds_copy_serves(tmp_path):
    assert Path(Menagerie(checkout(tmp_path / "own"), "0" * 40)) == tmp_path / "own"


@pytest.mark.usefixtures("no_wheels")
def test_with_no_other_source_the_models_are_fetched_into_the_cache(tmp_path, empty_cache):
    origin = checkout(tmp_path / "origin")
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add a robot"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    model = Menagerie(tmp_path / "own", commit, origin.as_uri()) / "unitree_go1/go1.xml"
    assert model.read_text() == "<mujoco/>"
    assert model.is_relative_to(empty_cache.parent)
    assert not (tmp_path / "own").exists()


@pytest.mark.usefixtures("no_wheels")
def test_with_no_models_and_no_cache_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", os.path.join(os.devnull, "cache"))
    with pytest.raises(BadInput, match=r"pip install '\.\[robots\]'"):
        Menagerie(tmp_path / "own", "0" * 40, tmp_path.as_uri()).folders()


@pytest.mark.usefixtures("empty_cache")
def test_as_a_plain_path_it_holds_the_robots_of_both_wheels(tmp_path):
    models = Menagerie(tmp_path / "own", "0" * 40)
    assert os.path.isfile(f"{models}/unitree_go1/go1.xml")
    assert os.path.isfile(os.path.join(models.as_posix(), "unitree_g1", "g1.xml"))


@pytest.mark.parametrize(
    ("folder", "message"),
    [("absent", "HEADRACE_MENAGERIE names .*absent, which is not"), (".", "no robotis_op3 in")],
)
def test_a_named_checkout_without_the_robot_is_refused(folder, message, tmp_path, monkeypatch):
    monkeypatch.setenv(menagerie.VARIABLE, str(tmp_path / folder))
    with pytest.raises(BadInput, match=message):
        sources.load(settings("playground:Op3Joystick"))


@pytest.mark.slow
@pytest.mark.parametrize(("on_node", "used"), [("", "/on/driver"), ("/on/node", "/on/node")])
def test_a_role_gets_the_drivers_checkout_unless_its_node_has_one(on_node, used):
    program = f"""
import os
from headrace.launch.runtime.ray import private_ray
from headrace.launch.plan import Placement

placement = Placement(1, 1, "cpu", 1, 10**8)
os.environ["HEADRACE_MENAGERIE"] = {on_node!r}
with private_ray.private(placement):
    import ray
    from headrace.launch.runtime.ray.runtime import RayRuntime

    os.environ["HEADRACE_MENAGERIE"] = "/on/driver"
    actor = RayRuntime(placement, None, ["actor-0"])._handles["actor-0"]
    print(ray.get(actor.__ray_call__.remote(lambda _: os.environ["HEADRACE_MENAGERIE"])))
"""
    with started([sys.executable, "-c", program]) as job:
        assert job.finish()[0].strip() == used
