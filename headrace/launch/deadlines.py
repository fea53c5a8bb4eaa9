"""How long a run may stand still before it is given up."""

from headrace.config.settings import SafetySettings
from headrace.core.errors import RunFailed

COMPILE_SECONDS = 600.0  # the least that loading and compiling are given


def outside_training(settings: SafetySettings) -> float:
    """The limit in seconds for a phase that may load or compile."""
    return max(settings.stuck_seconds, COMPILE_SECONDS)


def stalled(seconds: float, cause: str) -> RunFailed:
    return RunFailed(f"nothing has moved for {seconds:g} s (stuck_seconds): {cause}.")
