"""What the driver works out before a run, and hands to every role."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from headrace.config.settings import Settings
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, kind_of
from headrace.core.specs import RowLayout
from headrace.envs.engines.engine import Engine
from headrace.policies.policy import PolicySpec
from headrace.policies.spaces import EnvSpec
from headrace.runs.origin import Origin


class EnvInfo(NamedTuple):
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
    policy_spec: PolicySpec | None = None  # of the policy


Finding = EnvInfo | Engine


class Placement(NamedTuple):
    actors: int  # at first
    shards: int
    device: str  # "cpu" or "gpu"
    learner_threads: int
    object_store_bytes: int
    most_actors: int = 0  # for `auto`; 0 if their number is given
    actor_limit: str = ""  # what sets that, in words
    is_held: bool = False  # by the ratio, so that only a measurement says how many are of use
    role_bytes: Mapping[str, int] = {}  # by kind

    @property
    def roles(self) -> list[str]:
        return self.roles_with(self.actors)

    @property
    def actors_last(self) -> list[str]:
        """The roles in the order that they get a place: a run can go on short of actors."""
        return sorted(self.roles, key=lambda name: kind_of(name) == ACTOR)

    def roles_with(self, actors: int) -> list[str]:
        """The learner is first, since the others are placed round it."""
        shards = [f"{SHARD}-{n}" for n in range(self.shards)]
        return [LEARNER, *(f"{ACTOR}-{n}" for n in range(actors)), *shards, EVALUATOR]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    env_info: EnvInfo
    placement: Placement
    engine: Engine
    first_incarnation: (
        int  # no earlier process of this run gave a role this number, or a higher one
    )
    started: float  # by time.time(), less the wall seconds from before a resume
    commanded: float  # when this command started
