"""Real kills and signals, on a real Ray."""

import os
import signal
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import headrace
from headrace.runs import checkpoints
from headrace.runs.logs import read_metrics
from tests import gym_toys, toys
from tests.running import (
    HEADRACE,
    PPO,
    assert_no_step_is_doubled,
    has_trained,
    saved_rows,
    started,
    summary,
    training,
)
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

# The limits are shorter than the defaults, and still leave a healthy role time on a busy machine.
OFTEN = {"steps": "1G", "checkpoint_seconds": 1, "replay_seconds": 1, "silent_seconds": 12}


def log(out):
    return (out / "train.log").read_text()


def updates(out):
    return max((line.get("gradient_steps", 0) for line in read_metrics(out)), default=0)


def goes_on(out):
    before = updates(out)
    wait_for(lambda: updates(out) > before)


def strike(job, out, name, number=signal.SIGKILL):
    """Returns once the role is back at work, its old process is gone, and training goes on."""
    back, process = log(out).count(f"{name} is at work again"), job.role(name)
    process.send_signal(number)
    wait_for(lambda: log(out).count(f"{name} is at work again") > back)
    wait_for(lambda: not process.is_running() or process.status() == "zombie")
    goes_on(out)


def stop(job, out, number=signal.SIGTERM):
    (os.killpg if number == signal.SIGINT else os.kill)(job.pid, number)  # as a terminal does
    errors = job.finish(128 + number)[1]
    assert "Traceback" not in errors
    assert "SIGTERM received" not in errors, "Ray's crash handler would abort the save"
    assert not job.processes()
    result = summary(out)
    assert result["status"] == "interrupted"
    assert checkpoints.load(out, whole=True).gradient_steps == result["gradient_steps"]
    return result


def test_every_role_is_replaced_when_killed_or_frozen_and_no_row_is_stored_twice(tmp_path):
    tagged = {"env": toys.named("Counting"), "shards": 2, "replay_capacity": "2M"}
    with training(tmp_path, **OFTEN, **tagged) as job:
        wait_for(lambda: has_trained(tmp_path))
        wait_for((tmp_path / "resume/replay/manifest.json").exists)
        paused = job.role("shard-1")
        paused.suspend()
        time.sleep(3)
        paused.resume()
        goes_on(tmp_path)
        assert "was lost" not in log(tmp_path), "a short pause costs nothing"
        for name in ("actor-0", "shard-0", "learner", "evaluator"):
            strike(job, tmp_path, name)
        for name in ("actor-0", "shard-1", "learner"):
            strike(job, tmp_path, name, signal.SIGSTOP)
        result = stop(job, tmp_path)
    assert result["restarts"] == {"actor": 2, "shard": 2, "learner": 2, "evaluator": 1}
    assert result["evaluations_lost"] <= 1
    assert "actor-0 was lost: it has not answered for 12 s" in log(tmp_path), "its kill is forgiven"
    assert "shard-0 is back with 0 rows" not in log(tmp_path)
    rows = saved_rows(tmp_path)
    assert len(np.unique(rows, axis=0)) == len(rows) > 0.5 * result["env_steps"]
    assert_no_step_is_doubled(tmp_path)


@pytest.mark.exhaustive
def test_a_mirror_is_filled_again_after_its_shard_and_its_learner_are_killed(tmp_path):
    mirrored = {"device_replay": "on", "shards": 2, "priority_exponent": 0.5}
    with training(tmp_path, **OFTEN, **mirrored) as job:
        wait_for(lambda: has_trained(tmp_path))
        wait_for((tmp_path / "resume/replay/manifest.json").exists)
        for name in ("shard-1", "learner"):
            strike(job, tmp_path, name)
        result = stop(job, tmp_path)
    assert result["restarts"] == {"actor": 0, "shard": 1, "learner": 1, "evaluator": 0}
    assert_no_step_is_doubled(tmp_path)


def test_ppo_outlives_its_shard_and_its_learner_and_a_second_ctrl_c_ends_it(tmp_path):
    with training(tmp_path, **PPO | OFTEN) as job:
        wait_for(lambda: has_trained(tmp_path))
        for name in ("shard-0", "learner"):
            strike(job, tmp_path, name)
        job.role("learner").suspend()  # so that the first Ctrl-C has something to wait for
        os.killpg(job.pid, signal.SIGINT)
        wait_for(lambda: "Stopping" in log(tmp_path))
        os.killpg(job.pid, signal.SIGINT)
        assert "Traceback" not in job.finish(128 + signal.SIGINT)[1]
        assert not job.processes()
    assert checkpoints.load(tmp_path, whole=True).gradient_steps > 0


def test_after_sigkill_and_after_ctrl_c_it_goes_on_with_its_replay(tmp_path):
    with training(tmp_path, **OFTEN, resume=True) as job:
        wait_for(lambda: has_trained(tmp_path))
        wait_for((tmp_path / "resume/replay/manifest.json").exists)
        with pytest.raises(headrace.BadInput, match=f"being written by process {job.pid}"):
            headrace.resume(tmp_path)
        job.kill()
        killed_at = time.monotonic()
        wait_for(lambda: not job.processes())
        assert time.monotonic() < killed_at + 20, "left to itself, Ray lingers for a minute"
    killed = checkpoints.load(tmp_path)
    with training(tmp_path, **OFTEN, resume=True) as job:
        wait_for(lambda: checkpoints.load(tmp_path).gradient_steps > killed.gradient_steps)
        stopped = stop(job, tmp_path, signal.SIGINT)
    assert f"its checkpoint at {killed.env_steps:,} steps" in log(tmp_path)
    rows, more = saved_rows(tmp_path), str(stopped["env_steps"] + 2560)
    with started([*HEADRACE, "resume", tmp_path, "--steps", more, "--shards", "2"]) as job:
        job.finish()
    assert len(saved_rows(tmp_path)) == len(rows) + 2560
    assert (summary(tmp_path)["resumes"], summary(tmp_path)["env_steps"]) == (2, int(more))
    assert_no_step_is_doubled(tmp_path)


def obeying(out, once, **settings):
    env = {"env": f"{gym_toys.__file__}:Obeying", "env_args": f"hang='{out}/hang',once={once}"}
    return training(out, **OFTEN | env | settings, actors=1, samples_per_insert=4)


@pytest.mark.exhaustive
def test_an_actor_that_hangs_in_its_env_is_replaced(tmp_path):
    with obeying(tmp_path, once="true") as job:
        wait_for(lambda: has_trained(tmp_path))
        (tmp_path / "hang").touch()
        wait_for(lambda: "actor-0 is at work again" in log(tmp_path))
        goes_on(tmp_path)
        stop(job, tmp_path)
    assert "actor-0 was lost: it has hung" in log(tmp_path)


@pytest.mark.exhaustive
def test_when_nothing_moves_the_run_ends_with_the_stage_and_a_checkpoint(tmp_path):
    with obeying(tmp_path, once="false", stuck_seconds=20, silent_seconds=600) as job:
        wait_for(lambda: has_trained(tmp_path))
        (tmp_path / "hang").touch()
        errors = job.finish(1)[1]
    assert "nothing has moved for 20 s (stuck_seconds): the actors are stuck" in errors
    assert summary(tmp_path)["status"] == "failed"
    assert checkpoints.load(tmp_path, whole=True).optimisers


def test_a_run_whose_ray_is_killed_ends_with_a_message_and_a_checkpoint(tmp_path):
    with training(tmp_path, **OFTEN) as job:
        wait_for(lambda: has_trained(tmp_path))
        next(process for process in job.processes() if process.name() == "gcs_server").kill()
        assert "Ray's gcs_server has died" in job.finish(1)[1]
        assert not job.processes()
    assert summary(tmp_path)["status"] == "failed"
    assert checkpoints.load(tmp_path, whole=True).gradient_steps > 0


@pytest.mark.exhaustive
def test_a_run_whose_raylet_is_stopped_saves_the_learner_and_ends(tmp_path):
    with training(tmp_path, steps="1G", eval_every="1G", checkpoint_seconds=3600) as job:
        wait_for(lambda: updates(tmp_path))
        trained = updates(tmp_path)
        next(process for process in job.processes() if process.name() == "raylet").suspend()
        assert "Ray's raylet was stopped" in job.finish(1)[1]
        assert not job.processes()
    assert checkpoints.load(tmp_path, whole=True).gradient_steps >= trained
    assert len(saved_rows(tmp_path)) > 0


def discard_output(terminal, until):
    while not until.is_set():
        with suppress(BlockingIOError):
            os.read(terminal, 2**16)
        time.sleep(0.05)
    os.close(terminal)


def test_the_roles_pause_with_the_driver_and_a_closed_terminal_saves_the_run(tmp_path):
    terminal, its_end = os.openpty()
    os.set_blocking(terminal, False)
    closing = threading.Event()
    reader = threading.Thread(target=discard_output, args=[terminal, closing], daemon=True)
    reader.start()
    options = {"stdout": its_end, "env": {"TERM": "xterm", "PYTHONUNBUFFERED": None}}
    rarely = {"eval_every": "1G", "checkpoint_seconds": 3600}
    hearing = ["env", "--default-signal=HUP"]  # even if the tests run under nohup
    with training(tmp_path, hearing, options, **OFTEN | rarely) as job:
        os.close(its_end)
        wait_for(lambda: updates(tmp_path))
        roles = [job.role(name) for name in ("learner", "actor-0", "shard-0")]
        os.killpg(job.pid, signal.SIGSTOP)  # a group with no shell would ignore Ctrl-Z
        wait_for(lambda: all(role.status() == psutil.STATUS_STOPPED for role in roles))
        time.sleep(OFTEN["silent_seconds"] + 1)
        os.killpg(job.pid, signal.SIGCONT)
        goes_on(tmp_path)
        trained = updates(tmp_path)
        closing.set()
        reader.join()
        os.killpg(job.pid, signal.SIGHUP)
        result = stop(job, tmp_path, signal.SIGHUP)  # a second comes as the shell exits
    assert result["gradient_steps"] >= trained
    assert not any(result["restarts"].values())
    assert len(saved_rows(tmp_path)) > 0
