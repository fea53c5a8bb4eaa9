"""What happens in a run. The supervisor emits these, and sinks print, log or save them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from headrace.core.messages import Checkpoint, Score

MetricsLine = dict[str, Any]  # one line of metrics.jsonl
NOT_FINITE_PREFIX = "env_not_finite/"  # before an env metric's name, for its count of NaN and inf

# How the keys of a run's own metrics begin. Any other key of a line is the algorithm's.
RUN_METRIC_PREFIXES = (
    *("wall_seconds", "gradient_steps", "train_return", "policy_lag", "bottleneck"),
    *("env_", "env/", "eval_", "samples_per_", "curriculum/", "restart", "cause", "seed"),
    *("actors", "learner_", "replay_"),
)

# A role that works for this share of its time is the bottleneck, in the metrics and in the report.
BUSY_SHARE = 0.8


class Event:
    """The base of all events. A sink ignores those that it has no use for."""


Sink = Callable[[Event], None]  # called on the driver's thread only


@dataclass(frozen=True)
class Moment:
    """When something happened, by the run's clock and by its step count."""

    wall_seconds: float
    env_steps: int


class Awaited(Enum):
    """What a run can be waiting for."""

    RAY = auto()
    LEARNER_COMPILE = auto()
    REPLAY_LOAD = auto()
    ACTORS = auto()
    WARM_UP = auto()
    FINAL_EVALUATION = auto()
    SAVE = auto()
    LAST_VIDEO = auto()


@dataclass(frozen=True)
class Waiting(Event):
    on: Awaited | None  # None when the wait is over


@dataclass(frozen=True)
class EngineAccepted(Event):
    """The engine needs no further check, so results may be recorded."""

    name: str
    was_checked_now: bool


@dataclass(frozen=True)
class EngineRejected(Event):
    """The kernels failed their check, and all results so far are void."""


@dataclass(frozen=True)
class TrainingBegan(Event):
    batch_size: int
    devices: tuple[str, ...]  # the kind of each one that the learner uses
    idle_devices: int


@dataclass(frozen=True)
class RoleJoined(Event):
    name: str
    node: str | None  # on a cluster
    is_replacement: bool
    at: Moment


@dataclass(frozen=True)
class RoleLost(Event):
    name: str
    cause: str
    at: Moment

    @property
    def brief_cause(self) -> str:
        """The cause in one line."""
        lines = self.cause.splitlines()
        return lines[-1] if lines[0].startswith("Traceback") else lines[0]


@dataclass(frozen=True)
class Resumed(Event):
    """This process goes on with a stored run."""

    cause: str  # how the last process ended
    at: Moment


@dataclass(frozen=True)
class RolledBack(Event):
    """The run goes on from this checkpoint, so the work after it will be done again."""

    env_steps: int
    gradient_steps: int

    @classmethod
    def to(cls, checkpoint: Checkpoint | None) -> "RolledBack":
        if checkpoint is None:
            return cls(0, 0)
        return cls(checkpoint.env_steps, checkpoint.gradient_steps)


@dataclass(frozen=True)
class ActorsScaled(Event):
    explanation: str


@dataclass(frozen=True)
class Metrics(Event):
    """A new line for metrics.jsonl."""

    line: MetricsLine


@dataclass(frozen=True)
class Progressed(Event):
    """The latest figures, for a display. They come even if nothing has moved."""

    line: MetricsLine
    progress: float  # the share of the run that is done
    seconds_left: float | None


@dataclass(frozen=True)
class Measurements:
    """The summary's figures that need two readings of the learner. Rates leave out start-up."""

    env_steps_per_second: float | None
    samples_per_second: float | None
    samples_per_insert: float | None
    policy_lag: float | None
    bottleneck: str | None
    bad_steps: int
    skipped_updates: int


@dataclass(frozen=True)
class TotalsUpdated(Event):
    """The run's totals so far. A field is None until it is known."""

    at: Moment
    gradient_steps: int
    first_update_seconds: float | None
    actors: int | None
    measurements: Measurements | None


@dataclass(frozen=True)
class EvaluationLost(Event):
    """The evaluator died while it scored a policy."""


@dataclass(frozen=True)
class CheckpointTaken(Event):
    """A checkpoint to be saved. It comes again when it has a score."""

    checkpoint: Checkpoint
    eval_return: float | None
    is_last: bool = False  # it reached the target, so any later ones are dropped
    bad_episodes: int = 0  # of its evaluation

    @property
    def score(self) -> Score:
        return Score(self.eval_return, self.bad_episodes)


@dataclass(frozen=True)
class CheckpointsSaved(Event):
    """What the run folder now holds. All but `best_return` are of its final checkpoint."""

    env_steps: int
    eval_return: float | None
    rows_lost: int
    best_return: float | None
    bad_episodes: int = 0  # of its evaluation

    @property
    def score(self) -> Score:
        return Score(self.eval_return, self.bad_episodes)


@dataclass(frozen=True)
class FileProduced(Event):
    """A file for the run folder."""

    name: str
    data: bytes


@dataclass(frozen=True)
class VideoRendered(Event):
    env_steps: int
    file: Path  # gone once the sinks have returned


class SaveKind(Enum):
    """What a run saves again and again."""

    CHECKPOINT = auto()
    REPLAY = auto()


@dataclass(frozen=True)
class SaveSucceeded(Event):
    what: SaveKind


@dataclass(frozen=True)
class SaveFailed(Event):
    what: SaveKind
    reason: str


@dataclass(frozen=True)
class SaveOverdue(Event):
    what: SaveKind
    reason: str


@dataclass(frozen=True)
class WriteFailed(Event):
    """A file that the run can do without was not written."""

    name: str
    reason: str


@dataclass(frozen=True)
class ShardRestored(Event):
    """A lost shard's replacement has taken back its saved rows."""

    name: str
    rows: int
    rows_lost: int


@dataclass(frozen=True)
class ReplayFileDamaged(Event):
    file: str
    rows_lost: int


@dataclass(frozen=True)
class ReplayManifestDamaged(Event):
    """The saved replay cannot be read, so replay starts empty."""


@dataclass(frozen=True)
class Stopping(Event):
    """A signal or an error is ending the run early, and what it has learned is being saved."""

    error: BaseException
