"""Turns the roles' statuses into lines of metrics, and into the run's totals."""

import time
from typing import Any

from headrace.core.messages import Checkpoint
from headrace.core.roles import LEARNER
from headrace.launch.plan import Plan
from headrace.launch.supervise import rates
from headrace.launch.supervise.membership import Membership
from headrace.launch.supervise.rates import Reading
from headrace.monitor.display import Display
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.runs.logs import Line

_LINE_SECONDS = 2.0
_COUNTS = ("env_steps", "gradient_steps")
_RATES = ("env_steps_per_second", "samples_per_second", "samples_per_insert", "policy_lag")


class Meter:
    def __init__(
        self,
        plan: Plan,
        membership: Membership,
        recorder: Recorder,
        display: Display,
        resumed: Checkpoint | None,
    ) -> None:
        self._plan, self._membership, self._recorder, self._display = (
            plan,
            membership,
            recorder,
            display,
        )
        self._first: Reading | None = None
        self._newest: Reading | None = None
        self._first_update_at: float | None = None
        self._shown_at = 0.0
        self.go_back_to(resumed)

    def go_back_to(self, checkpoint: Checkpoint | None) -> None:
        self._counts = {name: getattr(checkpoint, name, 0) for name in _COUNTS}
        self._previous: Reading | None = None

    @property
    def position(self) -> tuple[int, ...]:
        return tuple(self._counts.values())

    def now(self) -> Line:
        seconds = round(time.time() - self._plan.started, 2)
        return {"wall_seconds": seconds, "env_steps": self._counts["env_steps"]}

    def begin(self) -> None:
        self._first = self._previous = self._membership.reading(self.now()["wall_seconds"])

    def poll(self) -> None:
        if (learner := self._membership.status(LEARNER)) is None:
            return
        self._counts = {
            "env_steps": learner.totals.env_steps,
            "gradient_steps": learner.gradient_steps,
        }
        self._first_update_at = self._first_update_at or learner.first_update_at
        seconds = self.now()["wall_seconds"]
        if self._previous is None:
            self._previous = self._membership.reading(seconds)
        elif seconds >= max(self._shown_at, self._previous.wall_seconds) + _LINE_SECONDS:
            self._shown_at = seconds
            self._measure(self._membership.reading(seconds))

    def end(self, finished: Reading, replay_rows: int) -> None:
        seconds = self.now()["wall_seconds"]
        self._measure(finished._replace(wall_seconds=seconds, replay_rows=replay_rows))

    def _measure(self, reading: Reading | None) -> None:
        """No line is written for a time in which nothing moved: the next one covers it."""
        if reading is None or self._previous is None:
            return
        s, self._newest = self._plan.settings, reading
        line = rates.between(self._previous, reading, s.in_process)
        if any(line[name] != self._previous.learner[name] for name in _COUNTS):
            self._previous = reading
            self._recorder.line(line)
        if line["env_steps"]:
            self._display.progress(line, *rates.outlook(s, line))
        self._recorder.note(**self.totals())

    def totals(self, saved: Checkpoint | None = None) -> dict[str, Any]:
        """For the summary. Rates are this command's, without its start-up.

        The counts of a run that was stopped are those that are `saved`.
        """
        seconds = self.now()["wall_seconds"]
        totals = {name: getattr(saved, name) for name in _COUNTS} if saved else dict(self._counts)
        end = (saved and self._membership.reading(seconds)) or self._newest
        if self._first and end:
            line = rates.between(self._first, end, self._plan.settings.in_process)
            totals |= {name: line[name] for name in (*_RATES, "bottleneck")}
            totals |= {"actors": end.actors} if end.actors else {}
            totals |= {name: end.learner[name] for name in ("bad_steps", "skipped_updates")}
        if at := self._first_update_at:
            totals["first_update_seconds"] = round(at - self._plan.commanded, 2)
        return totals | {"wall_seconds": seconds}
