"""`--actors auto`: as many as the learner and the ratio can use, by what is measured."""

import math
from typing import NamedTuple

from headrace.config.kinds import short
from headrace.config.settings import Settings
from headrace.core.roles import ACTOR, LEARNER
from headrace.launch.plan import Placement
from headrace.launch.supervise.rates import Reading, spent

_WINDOW_SECONDS = 5.0
_HEADROOM = 1.2  # chunks come unevenly
_STARVED_SHARE = 0.1
_SLACK_WINDOWS = 12  # in a row with under half of them needed, before any is ended


class Decision(NamedTuple):
    is_starved: bool  # the learner waits for the actors
    words: str | None  # the arithmetic, when it is news


class Scaler:
    def __init__(self, settings: Settings, placement: Placement) -> None:
        self._settings, self._placement = settings, placement
        self.actors = placement.actors if placement.is_held else placement.most_actors
        self._since: Reading | None = None
        self._slack, self._has_spoken = 0, False

    def decide(self, now: Reading | None) -> Decision | None:
        """None until a window is full. With no reading, as while a role starts, it begins anew."""
        if now is None:
            self._since = None
            return None
        before = self._since = self._since or now
        if now.wall_seconds < before.wall_seconds + _WINDOW_SECONDS:
            return None
        learner, actors = (spent(before, now, kind) for kind in (LEARNER, ACTOR))
        samples, steps = (
            now.learner[key] - before.learner[key] for key in ("samples", "env_steps")
        )
        if min(samples, steps, learner["work"], actors["work"]) <= 0:
            return None
        self._since, had = now, self.actors
        is_starved = learner["actors"] > _STARVED_SHARE * learner.total()
        if not (self._placement.is_held and (ratio := self._settings.ratio)):
            return Decision(is_starved, None)
        appetite, speed = samples / learner["work"], steps / actors["work"]
        useful = math.ceil(_HEADROOM * appetite / ratio / speed)
        self._slack = self._slack + 1 if 2 * useful < had else 0
        if (is_starved and useful > had) or self._slack >= _SLACK_WINDOWS:
            self.actors = min(useful, self._placement.most_actors)
        if self._has_spoken and self.actors == had:
            return Decision(is_starved, None)
        self._has_spoken = True
        limit = f", and {self._placement.actor_limit}" * (useful > self._placement.most_actors)
        words = (
            f"{self.actors} wanted: the learner takes {short(appetite)} samples/s / {ratio:g} = "
            f"{short(appetite / ratio)} steps/s and an actor makes {short(speed)}, so with a fifth "
            f"to spare it can use {useful}{limit}"
        )
        return Decision(is_starved, words)
