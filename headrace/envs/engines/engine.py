"""The engine that was selected for a task, in a form that the driver can pass on without JAX."""

from dataclasses import dataclass

from headrace.envs.api import EngineKind
from headrace.lanes.cache import Build


@dataclass(frozen=True)
class Engine:
    """A kind of engine, with its kernels or with the reason why it is not lanes."""

    kind: EngineKind
    build: Build | None = None  # for lanes
    reason: str = ""  # for the others

    @property
    def name(self) -> str:
        """The word for summaries and messages. Code compares `kind`."""
        return self.kind.value

    @property
    def lane_build(self) -> Build:
        """The kernels of an engine whose kind is `LANES`."""
        assert self.build is not None, f"the {self.name} engine has no kernels"
        return self.build

    @property
    def trusted(self) -> bool:
        """False while new kernels have yet to pass their check against XLA."""
        return self.kind is not EngineKind.LANES or self.lane_build.checked

    def __str__(self) -> str:
        if self.kind is not EngineKind.LANES:
            return f"{self.name}, because {self.reason}"
        state = "checked against XLA" if self.trusted else "being checked against XLA"
        return f"{self.name}, {self.lane_build.target.width} envs a vector, {state}"
