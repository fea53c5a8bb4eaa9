"""The choice of engine, in a form that the driver can pass on without importing JAX."""

from dataclasses import dataclass

from headrace.lanes.cache import Build


@dataclass(frozen=True)
class Engine:
    name: str  # "lanes", "xla" or "host"
    build: Build | None = None  # for lanes
    reason: str = ""  # for the others

    @property
    def trusted(self) -> bool:
        return self.build is None or self.build.checked

    def __str__(self) -> str:
        if self.build is None:
            return f"{self.name}, because {self.reason}"
        state = "checked against XLA" if self.trusted else "being checked against XLA"
        return f"lanes, {self.build.target.width} envs a vector, {state}"
