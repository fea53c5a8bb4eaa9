"""`--actors auto`: measures the learner and the actors, and says how many actors are of use."""

import math
from typing import NamedTuple

from headrace.config.formatting import short
from headrace.config.settings import DataSettings
from headrace.core.roles import ACTOR, LEARNER
from headrace.core.status import Activity
from headrace.launch.plan import Placement
from headrace.launch.supervise.rates import Reading, seconds_spent

_WINDOW_SECONDS = 5.0
_HEADROOM = 1.2  # chunks come unevenly
_STARVED_SHARE = 0.1  # of the learner's time, spent waiting for the actors
_SURPLUS_WINDOWS = 12  # in a row with under half of the actors needed, before any is ended


class Decision(NamedTuple):
    is_starved: bool  # the learner waits for the actors
    explanation: str | None  # the arithmetic, the first time and whenever the number changes


class Scaler:
    """Holds the number of actors that are wanted, and revises it once in each window."""

    def __init__(self, settings: DataSettings, placement: Placement) -> None:
        self._ratio = settings.ratio if placement.is_paced_by_ratio else None
        self._placement = placement
        self.actors = placement.actors if placement.is_paced_by_ratio else placement.auto_actor_cap
        self._window_start: Reading | None = None
        self._surplus_windows = 0
        self._has_explained = False

    def decide(self, now: Reading | None) -> Decision | None:
        """None until a window is full. No reading, as while a role starts, restarts the window."""
        if now is None or self._window_start is None:
            self._window_start = now
            return None
        before = self._window_start
        if now.wall_seconds < before.wall_seconds + _WINDOW_SECONDS:
            return None
        learner = seconds_spent(before, now, LEARNER)
        actors = seconds_spent(before, now, ACTOR)
        samples = now.learner.totals.samples - before.learner.totals.samples
        steps = now.learner.totals.env_steps - before.learner.totals.env_steps
        if min(samples, steps, learner[Activity.WORK], actors[Activity.WORK]) <= 0:
            return None
        self._window_start = now
        is_starved = learner[Activity.WAITING_FOR_ACTORS] > _STARVED_SHARE * learner.total()
        if not self._ratio:
            return Decision(is_starved, None)
        learner_speed = samples / learner[Activity.WORK]
        actor_speed = steps / actors[Activity.WORK]
        return self._resize(is_starved, learner_speed, actor_speed, self._ratio)

    def _resize(
        self, is_starved: bool, learner_speed: float, actor_speed: float, ratio: float
    ) -> Decision:
        """The speeds are samples a second and steps a second, while at work."""
        previous = self.actors
        useful = math.ceil(_HEADROOM * learner_speed / ratio / actor_speed)
        self._surplus_windows = self._surplus_windows + 1 if 2 * useful < previous else 0
        if (is_starved and useful > previous) or self._surplus_windows >= _SURPLUS_WINDOWS:
            self.actors = min(useful, self._placement.auto_actor_cap)
        if self._has_explained and self.actors == previous:
            return Decision(is_starved, None)
        self._has_explained = True
        explanation = (
            f"{self.actors} wanted: the learner takes {short(learner_speed)} samples/s / {ratio:g} "
            f"= {short(learner_speed / ratio)} steps/s and an actor makes {short(actor_speed)}, so "
            f"with a fifth to spare it can use {useful}"
        )
        if useful > self._placement.auto_actor_cap:
            explanation += f", and {self._placement.auto_actor_cap_reason}"
        elif useful > self.actors:
            explanation += ", but it hardly waits for those that it has"
        return Decision(is_starved, explanation)
