import sys
from pathlib import Path

import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import sources
from headrace.launch.runtime.ray import code_upload


@pytest.fixture
def project(tmp_path, monkeypatch):
    names = "robots/__init__.py robots/dog.py robots/meshes/leg.STL robots/notes.pdf other.py"
    unwanted = (
        "robots/.git/a.py robots/venv/pyvenv.cfg robots/venv/b.py robots/r/run.json robots/r/c.toml"
    )
    for name in f"{names} {unwanted}".split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("# 10 bytes")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def located(env):
    return sources.locate(loader.resolve({"env": env}))


@pytest.mark.parametrize("env", ["robots/dog.py:make", "robots.dog:make"])
def test_only_code_and_assets_are_sent(project, env):
    sent = {str(path.relative_to(project)) for path in code_upload.pack(located(env)).files}
    assert sent == {"robots/__init__.py", "robots/dog.py", "robots/meshes/leg.STL"}


def test_paths_relative_to_the_file_or_the_working_folder_work_on_the_node(
    project, tmp_path_factory
):
    settings = located("robots/dog.py:make")
    node = tmp_path_factory.mktemp("node")
    file = Path(code_upload.pack(settings).unpack(settings, node).env.removesuffix(":make"))
    assert file.is_relative_to(node)
    assert (file.parent / "meshes/leg.STL").samefile("robots/meshes/leg.STL")


@pytest.mark.parametrize("env", ["ant", "gymnasium:Pendulum-v1", "brax.envs.ant:Ant"])
def test_nothing_is_sent_for_an_installed_env(env):
    assert code_upload.pack(located(env)) is None


def test_a_folder_that_is_too_large_is_refused(project):
    with pytest.raises(BadInput, match="a folder of its own"):
        code_upload.pack(located("robots/dog.py:make"), max_bytes=25)
