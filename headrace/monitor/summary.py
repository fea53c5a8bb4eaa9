"""summary.json: a run's state and totals, kept up to date from its events."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any

from headrace.core.events import (
    CheckpointsSaved,
    EngineAccepted,
    EvaluationLost,
    Event,
    ReplayFileDamaged,
    RoleLost,
    SaveFailed,
    ShardRestored,
    Stopping,
    TotalsUpdated,
)
from headrace.core.roles import KINDS, kind_of
from headrace.runs import records

_OPTIONAL = ("error", "wandb_id")
_MEASURED = (
    "env_steps_per_second",
    "samples_per_second",
    "policy_lag",
    "bad_steps",
    "skipped_updates",
)
_NOT_CARRIED_OVER = ("error", "eval_return", "eval_bad_episodes", "best_eval_return", "rows_lost")


class RunStatus(StrEnum):
    RUNNING = "running"
    DONE = "done"
    INTERRUPTED = "interrupted"
    FAILED = "failed"


@dataclass
class Summary:
    """A sink. Its fields are the keys of summary.json, which docs/run-folder.md describes."""

    status: RunStatus = RunStatus.RUNNING
    error: str | None = None
    env: str = ""
    backend: str | None = None
    algo: str = ""
    engine: str | None = None
    device: str = ""
    actors: int = 0
    shards: int = 0
    wall_seconds: float = 0.0
    env_steps: int = 0
    gradient_steps: int = 0
    eval_return: float | None = None
    eval_bad_episodes: int = 0
    best_eval_return: float | None = None
    samples_per_insert: float | None = None
    env_steps_per_second: float | None = None
    samples_per_second: float | None = None
    policy_lag: float | None = None
    bottleneck: str | None = None
    first_update_seconds: float | None = None
    bad_steps: int | None = None
    skipped_updates: int | None = None
    restarts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    resumes: int = 0
    evaluations_lost: int = 0
    failed_saves: int = 0
    rows_lost_from_replay: int = 0
    rows_lost: int = 0  # by the ledger's count. summary.json adds those lost from replay
    wandb_id: str | None = None

    @classmethod
    def continuing(cls, stored: Mapping[str, Any]) -> "Summary":
        """A resumed run's summary, from its stored one. The scores come from its checkpoints."""
        summary = cls()
        for each in fields(cls):
            if each.name in stored and each.name not in _NOT_CARRIED_OVER:
                with suppress(records.Damaged):
                    setattr(summary, each.name, records.parse(each.type, stored[each.name]))
        summary.status = RunStatus.RUNNING
        summary.restarts = {kind: summary.restarts.get(kind, 0) for kind in KINDS}
        summary.resumes += 1
        return summary

    def handle(self, event: Event) -> None:
        match event:
            case TotalsUpdated():
                self._take_totals(event)
            case CheckpointsSaved():
                self.eval_return = event.eval_return
                self.eval_bad_episodes = event.bad_episodes
                self.best_eval_return = event.best_return
                self.rows_lost = event.rows_lost
            case EngineAccepted():
                self.engine = event.name
            case RoleLost():
                self.restarts[kind_of(event.name)] += 1
            case EvaluationLost():
                self.evaluations_lost += 1
            case SaveFailed():
                self.failed_saves += 1
            case ShardRestored() | ReplayFileDamaged():
                self.rows_lost_from_replay += event.rows_lost
            case Stopping():
                self.end(event.error)

    def _take_totals(self, totals: TotalsUpdated) -> None:
        self.wall_seconds = totals.at.wall_seconds
        self.env_steps = totals.at.env_steps
        self.gradient_steps = totals.gradient_steps
        if totals.actors is not None:
            self.actors = totals.actors
        if totals.first_update_seconds is not None:
            self.first_update_seconds = totals.first_update_seconds
        if totals.measurements is not None:
            vars(self).update(asdict(totals.measurements))

    def end(self, error: BaseException | None) -> None:
        if error is None:
            self.status = RunStatus.DONE
            return
        is_signal = isinstance(error, KeyboardInterrupt)
        self.status = RunStatus.INTERRUPTED if is_signal else RunStatus.FAILED
        self.error = str(error)

    @property
    def all_rows_lost(self) -> int:
        return self.rows_lost + self.rows_lost_from_replay

    def as_json(self) -> dict[str, Any]:
        """Some keys are left out until they have a value, or until the run has been measured."""
        values = asdict(self) | {"status": self.status.value, "rows_lost": self.all_rows_lost}
        is_measured = self.bad_steps is not None
        optional = _OPTIONAL if is_measured else _OPTIONAL + _MEASURED
        return {
            name: value
            for name, value in values.items()
            if value is not None or name not in optional
        }
