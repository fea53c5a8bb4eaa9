"""What the driver works out before a run, and hands to every role."""

from dataclasses import dataclass
from typing import NamedTuple

from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec, RowLayout
from headrace.envs.plan import Engine
from headrace.runs.origin import Origin


class Survey(NamedTuple):
    spec: EnvSpec
    layout: RowLayout
    episode_bytes: int  # one env's state
    state_bytes: int  # the agent's
    episode_length: int
    action_repeat: int
    network_shapes: dict[str, tuple[int, ...]]
    is_gymnasium: bool
    episode_names: tuple[str, ...] = ()  # of its arrays
    origin: Origin | None = None


Finding = Survey | Engine


class Placement(NamedTuple):
    actors: int
    shards: int
    device: str  # "cpu" or "gpu"
    learner_threads: int
    object_store_bytes: int

    @property
    def roles(self) -> list[str]:
        shards = [f"{SHARD}-{n}" for n in range(self.shards)]
        return [LEARNER, *(f"{ACTOR}-{n}" for n in range(self.actors)), *shards, EVALUATOR]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    survey: Survey
    placement: Placement
    engine: Engine
    first_start: int  # no earlier process of this run gave a role this number, or a higher one
    started: float  # by time.time(), less the wall seconds from before a resume
    commanded: float  # when this command started
