"""What the driver works out before a run, and hands to every role."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from headrace.config.settings import Settings, agent_code
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, kind_of
from headrace.core.specs import RowLayout
from headrace.envs.engines.engine import Engine
from headrace.policies.exploring import Exploration
from headrace.policies.policy import Policy, PolicySpec
from headrace.policies.spaces import EnvSpec
from headrace.policies.symmetry import Symmetry
from headrace.runs.origin import Origin
from headrace.system.gpus import NO_GPUS, Gpus


@dataclass(frozen=True)
class EnvInfo:
    """What loading the env showed about it, and about an agent made for it."""

    spec: EnvSpec
    layout: RowLayout  # of a row in replay
    episode_bytes: int  # the size of one env's state; 0 for a Gymnasium env
    state_bytes: int  # the size of the agent's state, optimisers included
    episode_length: int
    action_repeat: int
    network_shapes: dict[str, tuple[int, ...]]  # of the arrays that a checkpoint saves, by name
    is_gymnasium: bool
    episode_names: tuple[str, ...] = ()  # of the arrays in an env's state
    origin: Origin | None = None
    exploration: Exploration | None = None  # what actors run
    symmetry: Symmetry | None = None  # if the settings ask for it
    warnings: tuple[str, ...] = ()  # the task's
    eval_spec: EnvSpec | None = None  # of the evaluations' env, if `eval_env_args` make it another

    @property
    def policy_spec(self) -> PolicySpec:
        assert self.exploration is not None
        return self.exploration.policy_spec


@dataclass(frozen=True)
class Placement:
    """How many of each role a run has, and the resources that they get."""

    actors: int  # at the start
    shards: int
    device: str  # the learner's: "cpu" or "gpu"
    learner_threads: int  # the cores that are set aside for it
    object_store_bytes: int  # Ray's
    auto_actor_cap: int = 0  # that `--actors auto` may start; 0 if their number was given
    auto_actor_cap_reason: str = ""  # in words
    # `samples_per_insert` ties the actors to the learner's pace, so that only a measurement of
    # both can tell how many actors are of use.
    is_paced_by_ratio: bool = False
    role_bytes: Mapping[str, int] = field(default_factory=dict)  # memory, by kind of role
    gpus: Gpus = NO_GPUS  # the learner's; on a cluster, Ray picks as many others
    mirror_rows: int = 0  # of replay, on the learner's devices; 0 if it samples the shards
    xla_threads: int = 1  # the learner's
    fused_threads: int = 1  # that share its fused passes, on any core that is idle

    @property
    def gpu_count(self) -> int:
        return len(self.gpus.ids)

    @property
    def roles(self) -> list[str]:
        """The names of the roles that the run starts with."""
        return self.roles_with(self.actors)

    @property
    def actors_last(self) -> list[str]:
        """The roles in the order that they are placed, since a run can go on short of actors."""
        return sorted(self.roles, key=lambda name: kind_of(name) == ACTOR)

    def roles_with(self, actors: int) -> list[str]:
        """The names of all roles. The learner is first, since the others are placed around it."""
        actor_names = [f"{ACTOR}-{index}" for index in range(actors)]
        shard_names = [f"{SHARD}-{index}" for index in range(self.shards)]
        return [LEARNER, *actor_names, *shard_names, EVALUATOR]


@dataclass(frozen=True)
class Plan:
    """Everything that a role is built from. It is pickled and sent to each role's process."""

    settings: Settings
    env_info: EnvInfo
    placement: Placement
    engine: Engine
    # Higher than any incarnation that an earlier process of this run gave to a role.
    first_incarnation: int
    clock_zero: float  # of the run's wall clock: `command_time` less the seconds before a resume
    command_time: float  # when this command started, by `time.time()`
    teacher: Policy | None = None

    @property
    def learner_runs_users_code(self) -> bool:
        """Whether it loads an algorithm, a network, or an env whose curriculum it updates."""
        return bool(agent_code(self.settings)) or self.env_info.spec.curriculum is not None
