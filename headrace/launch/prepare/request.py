"""What a command or a Python call asks of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from headrace.launch.prepare.inspecting.inspection_cache import Inspection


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

    def without_seeds(self) -> "RunRequest":
        """The part of the request that all its seeds have in common."""
        common = {name: value for name, value in self.overrides.items() if name != "seeds"}
        return replace(self, overrides=common)
