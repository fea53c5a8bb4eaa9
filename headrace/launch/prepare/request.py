"""What a command or a Python call asks of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from headrace.launch.prepare.inspector import Inspection

RESUME_MARK = "more_seconds"  # TRANSITIONAL


@dataclass(frozen=True)
class RunRequest:
    """The settings that the user gave, before any preset, and how they were given."""

    overrides: Mapping[str, Any]
    # True for `resume`, whose `seconds` count from now. Under `train --resume` they are a total.
    is_resume_command: bool = False
    # The seeds of one command share this, so that the env is loaded once.
    inspection: Inspection | None = None

    @property
    def has_seeds(self) -> bool:
        """Whether it asks for a folder of runs, one for each seed."""
        return "seeds" in self.overrides


def as_request(given: RunRequest | Mapping[str, Any]) -> RunRequest:  # TRANSITIONAL
    if isinstance(given, RunRequest):
        return given
    overrides = dict(given)
    is_resume_command = overrides.pop(RESUME_MARK, False)
    return RunRequest(overrides, is_resume_command)
