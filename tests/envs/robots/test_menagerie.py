"""Playground's robots find their models."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from headrace import BadInput
from headrace.envs import compat
from headrace.envs.robots import menagerie
from headrace.envs.robots.menagerie import Menagerie, fetch_assets, run_git
from headrace.tools import catalogue
from tests.envs.helpers import (
    PLAYGROUND_FACTORIES,
    load_raw,
)
from tests.running import started


def robot_tasks():
    with compat.patched():
        from mujoco_playground import locomotion, manipulation
    return locomotion.ALL_ENVS + manipulation.ALL_ENVS


@pytest.fixture
def no_wheels(monkeypatch):
    monkeypatch.setitem(sys.modules, menagerie.WHEELS[0], None)


def checkout(folder):
    """Makes `folder` a checkout of Menagerie with one robot."""
    (folder / "unitree_go1").mkdir(parents=True)
    (folder / "unitree_go1" / "go1.xml").write_text("<mujoco/>")
    return folder


def commit_all(folder):
    """Makes `folder` a git repository, and gives the hash of its one commit."""
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add a robot"]):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_every_robot_task_loads_on_jax():
    loaded = {name: load_raw(f"playground:{name}").mjx_model for name in robot_tasks()}
    assert len(loaded) == 29
    assert {model.impl.value for model in loaded.values()} == {"jax"}


@pytest.mark.parametrize("impl", ["jax", "warp"])
def test_aero_loads_though_its_config_has_no_impl(impl):
    env = load_raw("playground:AeroCubeRotateZAxis", env_args={"impl": impl})
    assert env.action_size == 7


@pytest.mark.parametrize("factory", ["by_registry", "by_subclass"])
@pytest.mark.slow
def test_a_users_robot_loads_with_no_git_and_nowhere_to_write(factory, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(PLAYGROUND_FACTORIES)
    program = f"""
import sys
from headrace.config.settings import Settings
from headrace.envs import compat, sources

print(sources.load(Settings(env="{file}:{factory}")).action_size)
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
    commit = commit_all(origin)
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
        load_raw("playground:Op3Joystick")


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


def test_assets_are_fetched_once_however_many_ask(tmp_path):
    origin = checkout(tmp_path / "origin")
    commit = commit_all(origin)
    folder = tmp_path / "deps" / "menagerie"
    commands = []

    def git(where, command, *arguments):
        commands.append(command)
        run_git(where, command, *arguments)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fetch_assets(folder, origin.as_uri(), commit, git), range(4)))
    assert (folder / "unitree_go1" / "go1.xml").read_text() == "<mujoco/>"
    assert commands.count("fetch") == 1


def test_a_failed_fetch_says_what_to_do_and_leaves_no_folder(tmp_path):
    with pytest.raises(BadInput, match=r"git clone .* then copy that folder to .*menagerie"):
        fetch_assets(tmp_path / "menagerie", (tmp_path / "absent").as_uri(), "0" * 40)
    assert not (tmp_path / "menagerie").exists()
