"""Whole runs of envs with a curriculum, and evaluations in an env of their own."""

import shutil
import signal
import sys

import pytest

import headrace
from headrace.config import loader
from headrace.core.errors import BadInput, RunFailed
from headrace.core.messages import CURRICULUM
from headrace.runs import checkpoints, folder
from headrace.runs.logs import read_metrics
from tests.envs.curriculum_toys import named
from tests.running import (
    HEADRACE,
    PPO,
    TOY,
    flags,
    has_trained,
    saved_rows,
    started,
    summary,
    train,
    training,
)
from tests.waiting import wait_for

LADDER = {"env": named("Ladder"), "env_args": {"top": 1000}, "eval_env_args": {"start": 7}}
LEVEL = 1  # the word of a row that holds the level which its episode began at


def saved_stage(out):
    return checkpoints.load(out, whole=True).parts[CURRICULUM]


def logged(out, name):
    return [line[name] for line in read_metrics(out) if name in line]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("ladder")
    train(out, **LADDER, steps=3000)
    return out


@pytest.fixture(scope="module")
def resumed(run, tmp_path_factory):
    out = shutil.copytree(run, tmp_path_factory.mktemp("resumed") / "run")
    headrace.resume(out, steps=3500, eval_env_args="start=2")
    return out


def test_the_actors_follow_the_curriculum(run):
    levels = saved_rows(run)[:, LEVEL]
    assert levels[0] == 0
    assert 0 < levels[-1] <= saved_stage(run)["level"]


def test_the_stage_is_logged_and_saved(run):
    assert logged(run, "curriculum/level")[-1] == saved_stage(run)["level"] > 0


def test_every_evaluation_plays_the_stage_that_the_opening_lines_state(run):
    assert set(logged(run, "eval_return")) == {70}
    assert "always at level=7" in (run / "train.log").read_text()


def test_a_resumed_runs_first_episodes_start_from_the_saved_stage(run, resumed):
    assert saved_rows(resumed)[len(saved_rows(run)), LEVEL] == saved_stage(run)["level"]


def test_other_eval_env_args_are_another_task_for_best(resumed):
    assert summary(resumed)["best_eval_return"] == 20


def test_init_from_starts_the_curriculum_afresh(run, tmp_path):
    train(tmp_path, env=named("Ladder"), init_from=run)
    assert saved_rows(tmp_path)[0, LEVEL] == 0


@pytest.mark.slow
def test_the_update_is_told_of_each_episode_once_with_its_true_means(tmp_path):
    train(tmp_path, **PPO | {"steps": 2048}, env=named("Auditing"), engine="xla")
    stage = {name: value.item() for name, value in saved_stage(tmp_path).items()}
    assert 0 < stage.pop("stats/progress") <= 1
    assert stage == {
        "episodes": 32 * 6,  # each env takes 64 steps
        "level": 0,
        "stats/env_steps": 2048,
        "stats/length": 10,
        "stats/terminated": 0,
        "stats/mean/height": 5.5,
        "stats/final/height": 10,
    }


def test_an_update_that_gives_nan_ends_the_run_with_its_file_and_line(tmp_path):
    with pytest.raises(RunFailed, match=r"curriculum_toys\.py, line \d+\) gave level = nan"):
        train(tmp_path, env=named("Slipping"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [("strat=1", "unexpected keyword argument 'strat'"), ("width=2", r"state \(3,\)")],
)
def test_eval_env_args_that_do_not_fit_are_refused_before_anything_is_written(
    tmp_path, keywords, message
):
    with pytest.raises(BadInput, match=f"^eval_env_args: .*{message}"):
        train(tmp_path / "run", env=named("Ladder"), eval_env_args=keywords)
    assert not any(tmp_path.iterdir())


def test_eval_env_args_go_over_a_configs_own_and_then_over_env_args(run):
    settings = loader.resolve({"eval_env_args": "width=2"}, run / folder.CONFIG)
    assert loader.for_evaluation(settings).env_args == {"top": 1000, "start": 7, "width": 2}


@pytest.mark.slow
def test_on_ray_two_actors_feed_one_curriculum_that_outlasts_the_learner(tmp_path):
    given = {"env": named("Auditing"), "eval_env_args": "start=7", "actors": 2, "steps": "1G"}
    with training(tmp_path, **given) as job:
        wait_for(lambda: has_trained(tmp_path) and saved_stage(tmp_path)["episodes"] > 1000)
        job.role("learner").kill()
        wait_for(lambda: logged(tmp_path, "restart"))
        evaluations = len(logged(tmp_path, "eval_return"))
        wait_for(lambda: len(logged(tmp_path, "eval_return")) > evaluations + 2)
        job.terminate()
        job.finish(128 + signal.SIGTERM)
    assert logged(tmp_path, "restart") == ["learner"]
    assert set(logged(tmp_path, "eval_return")) == {70}
    # It misses only the episodes that were waiting for the next block at a checkpoint.
    missed = checkpoints.load(tmp_path).totals["episodes"] - saved_stage(tmp_path)["episodes"]
    assert 0 <= missed < 1000


@pytest.mark.slow
def test_on_a_cluster_the_learner_gets_its_own_copy_of_the_envs_code(tmp_path):
    file = tmp_path / "code" / "robot.py"
    file.parent.mkdir()
    file.write_text(f"""
from tests.envs.curriculum_toys import Ladder

class Robot(Ladder):
    def update_curriculum(self, curriculum, stats):
        assert __file__ != {str(file)!r}, "the learner read the driver's disk"
        return {{"level": 3.0}}
""")
    given = TOY | {"env": f"{file}:Robot", "steps": 2000, "out": tmp_path / "run"}
    script = f"""
import subprocess, ray
from headrace.launch.runtime.ray import private_ray
from headrace.launch.plan import Placement
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8)):
    address = ray.get_runtime_context().gcs_address
    subprocess.run({[*HEADRACE, "train", *flags(**given)]!r} + ["--address", address], check=True)
"""
    with started([sys.executable, "-c", script]) as job:
        job.finish()
    assert saved_stage(tmp_path / "run")["level"] == 3
