"""What each role answers when the driver polls it."""

from dataclasses import dataclass, field
from enum import StrEnum

from headrace.core.messages import Evaluation, ShardStats


class Activity(StrEnum):
    """What a role is doing. The last three name the part of the pipeline that it waits for."""

    STARTING = "starting"  # being built, or compiling
    WORK = "work"
    IDLE = "idle"
    FINISHED = "finished"
    WAITING_FOR_LEARNER = "learner"
    WAITING_FOR_ACTORS = "actors"
    WAITING_FOR_REPLAY = "replay"


@dataclass
class Totals:
    """The ledger's running counts. A checkpoint stores them under these names."""

    env_steps: int = 0
    rows_stored: int = 0
    rows_lost: int = 0
    samples: int = 0
    skipped_updates: int = 0
    chunks: int = 0
    lag_sum: int = 0  # of every chunk's policy lag, in gradient steps
    episodes: int = 0
    return_sum: float = 0.0
    bad_steps: int = 0
    metric_sums: dict[str, float] = field(default_factory=dict)
    metrics_not_finite: dict[str, int] = field(default_factory=dict)  # values left out of those


@dataclass(frozen=True)
class Pace:
    """Timings of a role's steps, taken by its worker process so that a hang can be detected."""

    work_count: int = 0  # units of work since the role was built
    step_seconds: float = 0.0  # so far, in the step that is running
    longest_step_seconds: float = 0.0  # leaving out the first, which compiles


@dataclass(frozen=True, kw_only=True)
class RoleStatus:
    """The part of a status that every role has."""

    activity: Activity | None = None  # only actors and the learner report one
    seconds: dict[Activity, float] = field(default_factory=dict)  # in each activity so far
    pace: Pace = Pace()


@dataclass(frozen=True, kw_only=True)
class ActorStatus(RoleStatus):
    """An actor's status. Its counts reach the driver through the learner's totals."""


@dataclass(frozen=True, kw_only=True)
class ShardStatus(RoleStatus):
    """How full a shard is."""

    rows: int
    stats: ShardStats | None  # None for a queue of trajectories


@dataclass(frozen=True, kw_only=True)
class EvaluatorStatus(RoleStatus):
    """The evaluator's latest result."""

    ticket: int | None  # of the last policy that was scored
    evaluation: Evaluation | None
    baseline_return: float | None = None  # of doing nothing, from the same starts


@dataclass(frozen=True, kw_only=True)
class LearnerStatus(RoleStatus):
    """How far training has come."""

    finished: bool = False  # once it is set, the other fields are final
    totals: Totals = field(default_factory=Totals)
    gradient_steps: int = 0
    first_update_at: float | None = None  # by time.time()
    metrics: dict[str, float] = field(default_factory=dict)  # the agent's, from the last block
    curriculum: dict[str, float] = field(default_factory=dict)  # its present stage
    shard_stats: dict[str, ShardStats] = field(default_factory=dict)
    devices: tuple[str, ...] = ()  # the kind of each one in use
    idle_devices: int = 0  # left out because the batch does not divide by their number
