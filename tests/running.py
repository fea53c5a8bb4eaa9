"""Running the real command, and finding what it starts."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

import headrace
from headrace.core.messages import ChunkReport
from headrace.runs import folder
from headrace.runs.logs import read_metrics
from headrace.runs.replay import SavedReplay
from tests import toys
from tests.waiting import wait_for

TOY = {
    "env": toys.named("Homing"),
    "episode_length": 10,
    "envs_per_actor": 32,
    "chunk_steps": 8,
    "n_step": 1,
    "warmup_steps": 256,
    "batch_size": 64,
    "updates_per_call": 16,
    "policy_layers": "16,16",
    "critic_layers": "32,32",
    "learning_rate": 0.003,
    "target_entropy": -3,
    "discount": 0.8,
    "eval_every": 2000,
    "eval_episodes": 8,
}
PPO = {
    "algo": "ppo",
    "updates_per_call": 8,
    "samples_per_insert": 4,
    "discount": 0.8,
    "steps": 60_000,
}
HEADRACE = [sys.executable, "-m", "headrace"]


def flags(**settings):
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in settings.items()
    ]


def train(out, **settings):
    """The toy, in this process."""
    return headrace.train(**TOY | {"steps": 1000, "in_process": True} | settings, out=out)


def chunk_report(actor, lease, steps, stored=True, version=0, shard="shard-0"):
    made = ChunkReport(lease, actor, version, steps, 0, 0.0, 0, {}, shard, rows=steps)
    return made if stored else made.lost()


def has_trained(out):
    return any(line.get("eval_env_steps") for line in read_metrics(out))


def saved_rows(out):
    """Those that a resume would put back into replay."""
    capacity = folder.stored_settings(out).replay_capacity
    pieces = SavedReplay(out, capacity, 1, 0, None).read([0], lambda *_: pytest.fail("damaged"))
    return np.concatenate([piece.rows for _, piece in pieces])


def assert_no_step_is_doubled(out):
    lines = read_metrics(out)
    for name in ("wall_seconds", "env_steps", "gradient_steps", "eval_env_steps"):
        values = [line[name] for line in lines if name in line]
        assert values == sorted(values), name
    points = [(x["env_steps"], x["gradient_steps"]) for x in lines if "gradient_steps" in x]
    assert len(set(points)) == len(points)


def summary(out):
    return json.loads((out / "summary.json").read_text())


class Job(subprocess.Popen):
    """A command whose descendants inherit a tag, so that they are found after it has gone.

    `env` changes this process's variables, and None removes one.
    """

    def __init__(self, command, env=None, **options):
        self.tag = uuid.uuid4().hex
        env = os.environ | (env or {}) | {"TEST_JOB": self.tag}
        env = {name: value for name, value in env.items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        super().__init__(command, env=env, start_new_session=True, **pipes | options)

    def processes(self, with_argument=None):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get("TEST_JOB") == self.tag
                if is_ours and (with_argument is None or with_argument in process.cmdline()):
                    found.append(process)
        return found

    def role(self, name):
        """Its process, or None."""
        for process in self.processes():
            with suppress(psutil.Error):
                title = " ".join(process.cmdline())  # empty while a process starts or ends
                if title.split(".")[0].strip() == f"ray::headrace-{name}":
                    return process

    def output(self, seconds: float = 300) -> tuple[str, str]:
        """Its stdout and stderr, once it has ended. It may stall for `seconds` on the way."""

        def read() -> tuple[str, str] | None:
            try:
                return self.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                return None

        return wait_for(read, seconds)

    def finish(self, expected=0):
        stdout, stderr = self.output()
        assert self.returncode == expected, stdout + stderr
        return stdout, stderr


@contextmanager
def started(command, **options):
    with Job(command, **options) as job:
        try:
            yield job
        finally:
            for process in job.processes():
                with suppress(psutil.Error):
                    process.kill()


def training(out, before=(), options=None, **settings):
    return started(
        [*before, *HEADRACE, "train", *flags(**TOY | settings, out=out)], **options or {}
    )
