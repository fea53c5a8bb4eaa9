"""How long a run may stand still before it is given up."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from headrace.config.settings import SafetySettings, Settings
from headrace.core.errors import RunFailed
from headrace.runs import store

COMPILE_SECONDS = 600.0  # the least that loading and compiling are given
_LEAST_STORE_SECONDS = 60.0
_STORE_SECONDS_AFTER_SIGNAL = 10.0


def outside_training(settings: SafetySettings) -> float:
    """The limit in seconds for a phase that may load or compile."""
    return max(settings.stuck_seconds, COMPILE_SECONDS)


def lease(settings: Settings) -> float:
    """The seconds that a lease lasts: as long as an actor's first chunk may take.

    In one process no message is lost, and a debugger may pause the run, so none lapses.
    """
    return math.inf if settings.in_process else outside_training(settings) / 2


def on_the_store(
    overrides: Mapping[str, Any], raise_if_stopped: Callable[[], None] = lambda: None
) -> AbstractContextManager[None]:
    """Bounds the driver's waits for the run folder, which it has before and after training."""

    def check(waited_seconds: float) -> None:
        if waited_seconds > _STORE_SECONDS_AFTER_SIGNAL:
            raise_if_stopped()

    seconds = overrides.get("stuck_seconds", SafetySettings.stuck_seconds)
    return store.bounded_waits(max(seconds, _LEAST_STORE_SECONDS), check)


def stalled(seconds: float, cause: str) -> RunFailed:
    return RunFailed(f"nothing has moved for {seconds:g} s (stuck_seconds): {cause}.")
