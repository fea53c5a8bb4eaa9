"""In-process runs of the toy that a test can reach into."""

import time
from functools import partial

from headrace.config import loader
from headrace.launch import run
from headrace.launch.prepare.request import RunRequest
from headrace.launch.runtime.local import LocalRuntime
from tests.running import TOY


def train_with(out, local_runtime=LocalRuntime, waits=None, **settings):
    """Returns the summary."""
    overrides = loader.gather(TOY | {"in_process": True, "out": out} | settings)
    request = RunRequest(overrides)
    return run.train(request, time.time(), local_runtime=local_runtime, waits=waits)[1]


def train_on(factories, out, **settings):
    """Train with roles that are built from these factories, and return the summary."""
    return train_with(out, partial(LocalRuntime, factories=factories), **settings)


def before_each_step(action):
    """A runtime that calls `action` whenever the roles are about to take a step."""

    class Hooked(LocalRuntime):
        def advance(self, hurried):
            action()
            super().advance(hurried)

    return Hooked
