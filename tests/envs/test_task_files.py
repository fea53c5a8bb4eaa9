"""The model files that an env reads are found, however it reads them."""

import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import task_files
from headrace.envs.loading import load_task

ENV = """
from pathlib import Path
import mujoco
from tests.gym_toys import Echo

def make():
    scene = str(Path(__file__).parent / "models" / ("sc" + "ene.xml"))
    {reading}
    return Echo()
"""
BALL = '<mujoco><worldbody><geom size="1"/></worldbody></mujoco>'


def project(folder, reading):
    (folder / "models").mkdir()
    (folder / "models/scene.xml").write_text('<mujoco><include file="ball.xml"/></mujoco>')
    (folder / "models/ball.xml").write_text(BALL)
    (folder / "models/unused.xml").write_text(BALL)
    (folder / "env.py").write_text(ENV.format(reading=reading))
    return loader.resolve({"env": f"{folder / 'env.py'}:make"})


def recorded(settings):
    with task_files.recording(settings) as files:
        load_task(settings)
    return files


@pytest.mark.parametrize(
    "reading",
    [
        "mujoco.MjModel.from_xml_path(scene)",
        "mujoco.MjSpec.from_file(scene)",
        "Path(scene).read_text()",
        "open(scene, 'rb').close()",
    ],
)
def test_a_model_is_kept_with_what_it_includes(tmp_path, reading):
    texts = recorded(project(tmp_path, reading)).texts
    assert set(texts) == {"env.py", "models.scene.xml", "models.ball.xml"}
    assert texts["models.ball.xml"] == BALL


def test_a_model_that_the_env_writes_for_itself_is_not_kept(tmp_path):
    reading = f"Path(scene).write_text({BALL!r}); mujoco.MjModel.from_xml_path(scene)"
    assert set(recorded(project(tmp_path, reading)).texts) == {"env.py"}


def test_data_is_known_by_a_digest_and_is_not_copied(tmp_path):
    settings = project(tmp_path, "Path(__file__).with_name('gains.json').read_text()")
    (tmp_path / "gains.json").write_text("1")
    before = recorded(settings)
    (tmp_path / "gains.json").write_text("2")
    assert recorded(settings).digests["gains.json"] != before.digests["gains.json"]
    assert set(before.texts) == {"env.py"}


def test_a_role_that_starts_after_the_model_was_edited_is_refused(tmp_path):
    settings = project(tmp_path, "mujoco.MjModel.from_xml_path(scene)")
    with task_files.as_recorded(recorded(settings).texts):
        load_task(settings)
        (tmp_path / "models/ball.xml").write_text(BALL.replace("1", "2"))
        with pytest.raises(BadInput, match=r"ball\.xml was edited while the run trained"):
            load_task(settings)
