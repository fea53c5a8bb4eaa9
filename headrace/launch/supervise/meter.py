"""Measures a run: a line of metrics every two seconds, and the totals for its summary."""

import time
from collections.abc import Iterator
from dataclasses import replace

from headrace.core.events import Event, Measurements, Metrics, Moment, TotalsUpdated
from headrace.core.messages import Checkpoint
from headrace.launch.plan import Plan
from headrace.launch.supervise import rates
from headrace.launch.supervise.membership import Membership
from headrace.launch.supervise.rates import Reading

_LINE_SECONDS = 2.0


class Meter:
    """Takes readings of the roles, and holds the run's step counts while it has no learner."""

    def __init__(self, plan: Plan, membership: Membership, resumed: Checkpoint | None) -> None:
        self._plan = plan
        self._membership = membership
        self._first: Reading | None = None  # when training began
        self._line_start: Reading | None = None  # where the next line's interval begins
        self._newest: Reading | None = None
        self._last: Reading | None = None  # when training ended
        self._measured_at = 0.0
        self._first_update_at: float | None = None
        self.env_steps = 0
        self.gradient_steps = 0
        self.roll_back(resumed)

    def roll_back(self, checkpoint: Checkpoint | None) -> None:
        self.env_steps = checkpoint.env_steps if checkpoint else 0
        self.gradient_steps = checkpoint.gradient_steps if checkpoint else 0
        self._line_start = None

    @property
    def wall_seconds(self) -> float:
        return round(time.time() - self._plan.clock_zero, 2)

    def now(self) -> Moment:
        return Moment(self.wall_seconds, self.env_steps)

    def read(self) -> Reading | None:
        return self._membership.reading(self.wall_seconds)

    def begin(self) -> None:
        self._first = self.read()
        self._line_start = self._first

    def poll(self) -> Iterator[Event]:
        learner = self._membership.learner
        if learner is None:
            return
        self.env_steps = learner.totals.env_steps
        self.gradient_steps = learner.gradient_steps
        self._first_update_at = self._first_update_at or learner.first_update_at
        if self._line_start is None:
            self._line_start = self.read()
            return
        due_at = max(self._measured_at, self._line_start.wall_seconds) + _LINE_SECONDS
        if self.wall_seconds >= due_at:
            self._measured_at = self.wall_seconds
            yield from self._measure(self.read())

    def end(self) -> None:
        """Take the learner's last reading, before the learner is ended."""
        self._last = self.read()

    def last_line(self) -> Iterator[Event]:
        """The metrics of the last reading, with the rows that the shards now hold."""
        assert self._last is not None
        rows = self._membership.replay_rows
        return self._measure(replace(self._last, wall_seconds=self.wall_seconds, replay_rows=rows))

    def _measure(self, reading: Reading | None) -> Iterator[Event]:
        """An interval in which nothing moved gets no line. The next line covers it."""
        start = self._line_start
        if reading is None or start is None:
            return
        self._newest = reading
        line = rates.metrics_between(start, reading, self._plan.settings.in_process)
        if _position(reading) != _position(start):
            self._line_start = reading
            yield Metrics(line)
        if line["env_steps"]:
            yield rates.forecast(self._plan.settings, line)
        yield self._totals(self.env_steps, self.gradient_steps, reading)

    def totals_at_stop(self, saved: Checkpoint | None) -> TotalsUpdated:
        """The totals of a run that stops early. It counts only the steps that are saved."""
        if saved is None:
            return self._totals(self.env_steps, self.gradient_steps, self._newest)
        return self._totals(saved.env_steps, saved.gradient_steps, self.read() or self._newest)

    def _totals(self, env_steps: int, gradient_steps: int, end: Reading | None) -> TotalsUpdated:
        first_update_seconds = None
        if self._first_update_at:
            first_update_seconds = round(self._first_update_at - self._plan.command_time, 2)
        actors = None
        measurements = None
        if self._first and end:
            actors = end.actors or None
            measurements = self._measurements(self._first, end)
        at = Moment(self.wall_seconds, env_steps)
        return TotalsUpdated(at, gradient_steps, first_update_seconds, actors, measurements)

    def _measurements(self, first: Reading, end: Reading) -> Measurements:
        line = rates.metrics_between(first, end, self._plan.settings.in_process)
        return Measurements(
            env_steps_per_second=line["env_steps_per_second"],
            samples_per_second=line["samples_per_second"],
            samples_per_insert=line["samples_per_insert"],
            policy_lag=line["policy_lag"],
            bottleneck=line["bottleneck"],
            bad_steps=end.learner.totals.bad_steps,
            skipped_updates=end.learner.totals.skipped_updates,
        )


def _position(reading: Reading) -> tuple[int, int]:
    return reading.learner.totals.env_steps, reading.learner.gradient_steps
