"""How long a run may stand still before it is given up."""

import math

from headrace.config.settings import SafetySettings, Settings
from headrace.core.errors import RunFailed

COMPILE_SECONDS = 600.0  # the least that loading and compiling are given


def outside_training(settings: SafetySettings) -> float:
    """The limit in seconds for a phase that may load or compile."""
    return max(settings.stuck_seconds, COMPILE_SECONDS)


def lease(settings: Settings) -> float:
    """The seconds that a lease lasts: as long as an actor's first chunk may take.

    In one process no message is lost, and a debugger may pause the run, so none lapses.
    """
    return math.inf if settings.in_process else outside_training(settings) / 2


def stalled(seconds: float, cause: str) -> RunFailed:
    return RunFailed(f"nothing has moved for {seconds:g} s (stuck_seconds): {cause}.")
