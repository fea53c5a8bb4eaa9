"""Helpers that run Headrace, read what a run wrote, and find the processes that it started."""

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
from headrace.runs import folder
from headrace.runs.logs import read_metrics
from headrace.runs.replay import SavedReplay
from tests import toys
from tests.waiting import wait_for

TOY = {  # settings that learn a toy env in seconds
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
PPO = {  # goes over TOY
    "algo": "ppo",
    "updates_per_call": 8,
    "samples_per_insert": 4,
    "discount": 0.8,
    "steps": 60_000,
}
HEADRACE = [sys.executable, "-m", "headrace"]


def flags(**settings):
    """The command-line form of these settings."""
    words = []
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        words.append(flag if value is True else f"{flag}={value}")
    return words


def train(out, **settings):
    """Train on the toy env in this process."""
    return headrace.train(**TOY | {"steps": 1000, "in_process": True} | settings, out=out)


def has_trained(out):
    """Whether the run has evaluated a policy from after its first step."""
    return any(line.get("eval_env_steps") for line in read_metrics(out))


def saved_rows(out):
    """The rows that a resume would put back into replay."""
    capacity = folder.stored_settings(out).replay_capacity
    pieces = SavedReplay(out, capacity, 1, 0, None).read([0], lambda *_: pytest.fail("damaged"))
    return np.concatenate([piece.rows for _, piece in pieces])


def assert_no_step_is_doubled(out):
    """The metrics never go back, and never give one point of the run twice."""
    lines = read_metrics(out)
    for name in ("wall_seconds", "env_steps", "gradient_steps", "eval_env_steps"):
        values = [line[name] for line in lines if name in line]
        assert values == sorted(values), name
    points = [
        (line["env_steps"], line["gradient_steps"]) for line in lines if "gradient_steps" in line
    ]
    assert len(set(points)) == len(points)


def summary(out):
    return json.loads((out / "summary.json").read_text())


class Job(subprocess.Popen):
    """A command whose descendants inherit a tag, so that they are found after it has gone.

    `env` changes this process's variables, and None removes one.
    """

    def __init__(self, command, env=None, **options):
        self.tag = uuid.uuid4().hex
        changed = os.environ | (env or {}) | {"TEST_JOB": self.tag}
        variables = {name: value for name, value in changed.items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        super().__init__(command, env=variables, start_new_session=True, **pipes | options)

    def processes(self, with_argument=None):
        """The job's living processes, or only those that have this argument."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get("TEST_JOB") == self.tag
                if is_ours and (with_argument is None or with_argument in process.cmdline()):
                    found.append(process)
        return found

    def role(self, name):
        """The process of the named role, or None."""
        for process in self.processes():
            with suppress(psutil.Error):
                title = " ".join(process.cmdline())  # empty while a process starts or ends
                if title.split(".")[0].strip() == f"ray::headrace-{name}":
                    return process
        return None

    def output(self, seconds: float = 300) -> tuple[str, str]:
        """Its stdout and stderr, once it has ended. It may stall for `seconds` on the way."""

        def read() -> tuple[str, str] | None:
            try:
                return self.communicate(timeout=1)
            except subprocess.TimeoutExpired:
                return None

        return wait_for(read, seconds)

    def finish(self, expected=0):
        """Wait for it to end with this exit code, and return its stdout and stderr."""
        stdout, stderr = self.output()
        assert self.returncode == expected, f"{stdout}{stderr}"
        return stdout, stderr


@contextmanager
def started(command, **options):
    """Run a command as a `Job`, and kill whatever is left of it at the end."""
    with Job(command, **options) as job:
        try:
            yield job
        finally:
            for process in job.processes():
                with suppress(psutil.Error):
                    process.kill()


def training(out, before=(), options=None, **settings):
    """Start `headrace train` on the toy env. `before` are words to put ahead of the command."""
    command = [*before, *HEADRACE, "train", *flags(**TOY | settings, out=out)]
    return started(command, **(options or {}))
