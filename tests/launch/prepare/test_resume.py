"""`resume` and `train --resume`, in this process."""

import json
import os
import shutil
import signal
import time
from functools import partial

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import headrace
from headrace.cli.main import main
from headrace.config import loader
from headrace.core.roles import LEARNER
from headrace.launch import multi_seed
from headrace.launch import run as single_run
from headrace.launch.prepare import resume
from headrace.launch.prepare.request import RunRequest
from headrace.launch.runtime.local import LocalRuntime
from headrace.runs import checkpoints, folder
from tests.launch.hooks import train_with
from tests.running import PPO, TOY, assert_no_step_is_doubled, saved_rows, summary, train
from tests.saved import FIXTURES


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(out, steps=5000, shards=2)
    return out


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved é")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def rows_of(run):
    return sorted(map(bytes, saved_rows(run)))


def interrupted_after(blocks):
    """A runtime that raises SIGINT once the learner has trained on this many blocks."""

    class Interrupting(LocalRuntime):
        has_interrupted = False

        def advance(self, hurried):
            if self._roles[LEARNER].work_count >= blocks and not self.has_interrupted:
                self.has_interrupted = True
                signal.raise_signal(signal.SIGINT)
            super().advance(hurried)

    return Interrupting


def test_a_moved_run_goes_on_with_its_whole_state_on_other_shards(run, finished):
    restored = []

    class Observed(LocalRuntime):
        def launch(self, name, incarnation, initial_state):
            launched = super().launch(name, incarnation, initial_state)
            if name == LEARNER:
                restored.append(self._roles[LEARNER].snapshot())
            return launched

    request = resume.request_for(run, {"steps": 10_000, "shards": 3, "actors": 2})
    _, result = single_run.train(request, time.time(), local_runtime=Observed)
    np.testing.assert_equal(restored[0][1:], checkpoints.load(finished, whole=True)[1:])
    assert {"key", "optimiser/log_temperature/0/count"} <= set(restored[0].optimisers)
    assert (result["env_steps"], result["resumes"]) == (40 * 256, 1)
    assert result["samples_per_insert"] == pytest.approx(4, abs=0.3)
    assert result["wall_seconds"] > summary(finished)["wall_seconds"]
    assert len(rows_of(run)) == 40 * 256
    assert set(rows_of(finished)) <= set(rows_of(run))
    stored = folder.stored_settings(run)
    assert (stored.steps, stored.shards) == (10_000, 3)
    assert_no_step_is_doubled(run)


def test_a_finished_run_is_left_as_it_is(run, capsys):
    before = contents(run)
    assert main(["resume", str(run)]) == 0
    assert "has finished: 5,120 steps" in capsys.readouterr().out
    assert headrace.resume(run, steps=4000).summary == summary(run)
    assert train(run, steps=5000, shards=2, resume=True).summary == summary(run)
    assert contents(run) == before


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, PPO], ids=["sac", "ppo"])
def test_one_command_starts_continues_and_finds_the_run_finished(tmp_path, settings):
    settings = settings | {"steps": 8000, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        train_with(tmp_path, interrupted_after(blocks=5), **settings)
    stopped = summary(tmp_path)
    saved = checkpoints.load(tmp_path)
    assert (stopped["status"], stopped["env_steps"]) == ("interrupted", saved.env_steps)
    assert stopped["gradient_steps"] == saved.gradient_steps >= 5 * 16
    for _ in range(2):
        result = train(tmp_path, **settings).summary
        assert (result["status"], result["resumes"], "error" in result) == ("done", 1, False)
        assert 8000 <= result["env_steps"] <= 8000 + 512
    assert_no_step_is_doubled(tmp_path)


def test_after_a_cut_off_checkpoint_it_warns_and_does_the_lost_steps_once(run, capsys):
    manifest = json.loads((run / "checkpoints/manifest.json").read_text())
    os.truncate(run / "checkpoints" / manifest["final"] / "optimisers.safetensors", 99)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"wall_sec')
    result = headrace.resume(run, steps=7000)
    assert "optimisers.safetensors is damaged, so the checkpoint at 4," in capsys.readouterr().out
    assert_no_step_is_doubled(run)
    steps = [line["eval_env_steps"] for line in result.metrics if "eval_return" in line]
    assert 5120 not in steps
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("eval_return")] == steps


def test_seconds_count_from_the_resume_and_lift_a_limit_that_was_reached(run, finished):
    result = headrace.resume(run, seconds=0.5)
    stored = folder.stored_settings(run)
    assert stored.steps is None
    assert stored.seconds == pytest.approx(summary(finished)["wall_seconds"] + 0.5, abs=0.01)
    assert result.summary["status"] == "done"


def test_a_kill_just_after_a_limit_was_raised_does_not_leave_the_run_finished(run):
    (run / "config.toml").write_text((run / "config.toml").read_text().replace("5000", "5376"))
    assert headrace.resume(run).summary["env_steps"] == 5376


@pytest.mark.slow
def test_without_saved_replay_it_warms_up_again(tmp_path):
    train(tmp_path, replay_seconds="off")
    result = headrace.resume(tmp_path, steps=2000)
    assert not (tmp_path / "resume/replay").exists()
    assert [line["replay_rows"] for line in result.metrics if "replay_rows" in line][-1] == 1024


@pytest.mark.slow
def test_a_changed_env_is_named_line_by_line_and_one_that_no_longer_fits_is_refused(
    tmp_path, capsys
):
    def write(name, toy, reward):
        (tmp_path / name).write_text(
            f"import pathlib\nfrom tests.toys import {toy} as Toy\nclass Mine(Toy):\n"
            f"    def step(self, state, action):\n"
            f"        gain = float(pathlib.Path({str(tmp_path / 'gain')!r}).read_text())\n"
            f"        return super().step(state, gain * action).replace(reward={reward})\n"
        )
        return f"{tmp_path / name}:Mine"

    def resumed(steps, **settings):
        headrace.resume(tmp_path / "run", steps=steps, **settings)
        return capsys.readouterr().out

    (tmp_path / "gain").write_text("1")
    train(tmp_path / "run", env=write("mine.py", "Homing", 1.0), steps=256, engine="xla")
    write("mine.py", "Homing", 2.25)
    said = resumed(512)
    assert "mine.py has changed" in said
    assert "    +        return super().step(state, gain * action).replace(reward=2.25)" in said
    (tmp_path / "gain").write_text("3")
    assert "its model, data or arguments differ" in resumed(768)
    (tmp_path / "mine.py").unlink()
    with pytest.raises(headrace.BadInput, match=r"no file .*has moved.*a copy of its source"):
        resumed(1024)
    assert "reward=1.0" in (tmp_path / "run/resume/source/0/mine.py").read_text()
    with pytest.raises(headrace.BadInput, match=r"obs/state is \(1,\) there and \(2,\) here"):
        resumed(1024, env=write("other.py", "Counting", 1.0))


def test_other_library_versions_are_named(run, capsys):
    records = json.loads((run / "resume/origin.json").read_text())
    records[0]["versions"]["brax"] = "0.1"
    (run / "resume/origin.json").write_text(json.dumps(records))
    headrace.resume(run, steps=5200)
    assert "brax was 0.1, and is 0.14" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 8}, "batch_size: 8 was given, and the run in .* has 64, which cannot"),
        ({"env": "ant"}, "env: ant was given"),
        ({"stepz": 1}, "Did you mean 'steps'"),
    ],
)
def test_what_cannot_change_is_refused(run, settings, message):
    before = contents(run)
    with pytest.raises(headrace.BadInput, match=message):
        headrace.resume(run, steps=9000, **settings)
    assert contents(run) == before


def test_format_1_cannot_go_on_and_is_left_alone(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    before = contents(run)
    with pytest.raises(headrace.BadInput, match="format 1, which saved the policy alone"):
        headrace.resume(run, steps="10k")
    assert contents(run) == before


@pytest.mark.slow
@pytest.mark.parametrize("version", range(2, folder.FORMAT + 1))
def test_every_later_format_goes_on_from_its_fixture(tmp_path, version):
    run = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "run")
    before = summary(run)
    result = headrace.resume(run, steps=before["env_steps"] + 2048, in_process=True)
    assert result.summary["env_steps"] == before["env_steps"] + 2048
    assert result.summary["gradient_steps"] > before["gradient_steps"]
    assert result.summary["best_eval_return"] >= before["best_eval_return"]
    assert_no_step_is_doubled(run)


@pytest.mark.slow
def test_a_folder_of_seeds_goes_on_with_those_that_are_left(tmp_path):
    given = TOY | {"seeds": "4,5", "steps": 2000, "in_process": True, "out": tmp_path}
    train_one = partial(single_run.train, local_runtime=interrupted_after(blocks=2))
    with pytest.raises(KeyboardInterrupt):
        multi_seed.train(RunRequest(loader.gather(given)), train_one=train_one)
    runs = headrace.resume(tmp_path).summary["runs"]
    assert [(r["seed"], r["status"], r["resumes"], r["env_steps"]) for r in runs] == [
        (4, "done", 1, 2048),
        (5, "done", 0, 2048),
    ]
    headrace.resume(tmp_path / "seed-4", steps=2304)
    assert [run["env_steps"] for run in headrace.resume(tmp_path).summary["runs"]] == [2304, 2048]
