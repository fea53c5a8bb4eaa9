"""What a training stage reports, in the same form for Headrace and for Playground."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from gpu.stage import Result
from headrace.core.events import MetricsLine


class Evaluation(NamedTuple):
    """A point of a learning curve."""

    seconds: float  # from the command
    env_steps: int
    mean_return: float


@dataclass(frozen=True)
class TrainingFigures:
    """One training run. The fields are keys of the stage's JSON."""

    trainer: str
    env: str
    target: float
    wall_seconds: float
    start_up_seconds: float
    env_steps: int
    env_steps_per_second: float | None  # without start-up
    final_return: float | None
    device_wait: float | None  # a share of the time after start-up
    evaluations: list[Evaluation]
    details: dict[str, Any]  # Headrace's summary.json, or the peer's settings

    @property
    def seconds_to_target(self) -> float | None:
        times = (each.seconds for each in self.evaluations if each.mean_return >= self.target)
        return next(times, None)

    def result(self) -> Result:
        row: dict[str, object] = {
            "Trainer": self.trainer,
            "Env": self.env,
            "Target": f"{self.target:,g}",
            "Seconds to it": _cell(self.seconds_to_target, ".1f", "not reached"),
            "Wall seconds": _cell(self.wall_seconds, ".1f"),
            "Start-up": _cell(self.start_up_seconds, ".1f"),
            "Steps": _cell(self.env_steps, ","),
            "Steps/s": _cell(self.env_steps_per_second, ",.0f"),
            "Final return": _cell(self.final_return, ",.1f"),
            "Device waits": _cell(self.device_wait, ".1%"),
        }
        return Result({"seconds_to_target": self.seconds_to_target, **asdict(self)}, [row])


def _cell(value: float | None, form: str, missing: str = "-") -> str:
    return missing if value is None else format(value, form)


def device_wait(lines: list[MetricsLine]) -> float | None:
    """The share of time that the learner was not at work, from the line of its first update on."""
    training = [line for line in lines if line.get("gradient_steps")]
    waited = 0.0
    total = 0.0
    for before, line in pairwise(training):
        if "learner_busy" in line:
            seconds = line["wall_seconds"] - before["wall_seconds"]
            waited += seconds * (1 - line["learner_busy"])
            total += seconds
    return waited / total if total else None
