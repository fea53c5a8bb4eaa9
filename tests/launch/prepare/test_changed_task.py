"""What `resume`, `eval` and `render` do when the task is not the one that the run trained on."""

import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import headrace
from headrace.cli.main import main
from headrace.config import loader
from headrace.launch.prepare import resume
from headrace.launch.prepare.stored_run import StoredRun
from headrace.launch.prepare.warm_start import shapes_of
from headrace.report.reading import read_run
from headrace.runs import checkpoints, folder, origin
from headrace.runs.origin import Origin
from headrace.runs.seeds import SeedsFolder
from tests.running import train
from tests.saved import FIXTURES

ENV = """
from pathlib import Path
import mujoco
from tests.gym_toys import Echo

class Paying(Echo):
    def __init__(self, pay=0, bonus=0):
        super().__init__()
        model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("ball.xml")))
        self.reward = pay + bonus + model.geom_size[0, 0]

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.reward, *rest
"""
BALL = '<mujoco><worldbody><geom size="1"/></worldbody></mujoco>'


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with an env and its run, in which an episode of 10 steps earned 10 + 2 + 1 each."""
    root = tmp_path_factory.mktemp("trained")
    (root / "paying.py").write_text(ENV)
    (root / "ball.xml").write_text(BALL)
    env = f"{root / 'paying.py'}:Paying"
    train(root / "run", env=env, env_args="pay=10,bonus=2", steps=512, eval_every=256)
    return root


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


@pytest.fixture
def evaluated(copy, capsys, monkeypatch):
    """Runs `eval` in the copy of the env, and returns the policy's return and the warnings."""
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def evaluate(*flags):
        capsys.readouterr()
        env = f"{copy / 'paying.py'}:Paying"
        assert main(["eval", str(copy / "run"), "--json", "--env", env, *flags]) == 0
        stdout, stderr = capsys.readouterr()
        return json.loads(stdout)["eval_return"], stderr

    return evaluate


@pytest.mark.slow
def test_eval_of_an_env_that_has_only_moved_says_nothing_of_it(evaluated):
    assert evaluated() == (130, "")


@pytest.mark.slow
def test_the_keywords_of_eval_go_over_the_runs(evaluated):
    assert evaluated("--env-args", "bonus=0")[0] == 110


@pytest.mark.slow
def test_eval_shows_the_edited_lines_of_code_and_model_and_the_run_keeps_both(copy, evaluated):
    (copy / "paying.py").write_text(ENV.replace("pay + bonus", "pay - bonus"))
    (copy / "ball.xml").write_text(BALL.replace("1", "3"))
    score, said = evaluated()
    assert score == 110
    for words in ("paying.py has changed", "pay - bonus", "ball.xml has changed", 'size="3"'):
        assert words in said
    assert (copy / "run/resume/source/0/ball.xml").read_text() == BALL


@pytest.mark.slow
def test_after_a_resume_with_another_reward_the_best_is_of_that_and_nothing_is_deleted(copy):
    run = copy / "run"
    before = set((run / "checkpoints").glob("*-[0-9]*"))
    result = headrace.resume(run, steps=1536, env_args={"pay": 1})
    assert folder.stored_settings(run).env_args == {"pay": 1, "bonus": 2}
    assert result.summary["best_eval_return"] == 40
    assert checkpoints.load(run, "best").env_steps > 512
    assert before < set((run / "checkpoints").iterdir())
    assert origin.at(run, 512, pytest.fail).env_args == {"pay": 10, "bonus": 2}
    assert set(read_run(run, "run").returns) == {40}


@pytest.mark.slow
def test_a_finished_run_says_that_it_has_not_used_new_keywords(copy, capsys):
    headrace.resume(copy / "run", env_args={"pay": 1})
    assert "The new env_args were not used" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"sources": {"renamed.py": "pay = 1  # a remark"}}, False),
        ({"sources": {"env.py": "pay = 1", "newly-recorded.xml": BALL}}, False),
        ({"trace": "b", "versions": {"jax": "2"}}, False),
        ({"sources": {"env.py": "pay = 2"}}, True),
        ({"digests": {"clip.npy": "b"}}, True),
        ({"trace": "b"}, True),
    ],
)
def test_only_a_change_of_meaning_makes_another_task(changes, expected):
    old = Origin({"jax": "1"}, {"env.py": "pay = 1"}, "a", {}, {"clip.npy": "a"})
    assert origin.have_other_contents(old, replace(old, **changes)) is expected


def test_a_seed_that_has_not_begun_takes_new_keywords_over_those_of_the_others(tmp_path):
    group = SeedsFolder(tmp_path, [0, 1])
    stored = folder.stored_settings(FIXTURES / "format-3")
    folder.store_settings(group.run(0), replace(stored, env_args={"pay": 10, "bonus": 2}))
    group.write_summary()
    requests = resume.requests_by_seed(group, resume.request_for(tmp_path, {"env_args": "pay=1"}))
    assert requests[1].overrides["env_args"] == {"pay": 1, "bonus": 2}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [({"episode_length": 7}, True), ({"env": "hopper"}, True), ({"eval_every": 7}, False)],
)
def test_an_edit_of_the_config_that_changes_returns_makes_another_task(edit, expected, tmp_path):
    run = shutil.copytree(FIXTURES / "format-3", tmp_path / "run")
    folder.store_settings(run, folder.stored_settings(run))
    settings = replace(folder.stored_settings(run), **edit)
    (run / "config.toml").write_text(loader.to_toml(settings))
    stored = StoredRun(resume.request_for(run, {}))
    stored.load_checkpoint()
    env_info = SimpleNamespace(
        origin=origin.latest(run),
        network_shapes=shapes_of(stored.checkpoint.networks),
        policy_spec=stored.checkpoint.policy.spec,
    )
    stored.compare(settings, env_info)
    assert stored.has_other_task is expected
