"""The evaluator role: scores the deterministic policy, as it would be saved, on the side."""

from collections.abc import Callable

import numpy as np

from headrace.actors.collectors import Collector
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.messages import Evaluation
from headrace.core.roles import EVALUATOR, EvaluatorRole
from headrace.core.status import EvaluatorStatus
from headrace.envs.api import ended
from headrace.policies.exploring import Behaviour, deterministic
from headrace.policies.policy import Policy, PolicySpec

_PIECE_STEPS = 50


class Evaluator(EvaluatorRole):
    """Plays one episode in each of `eval_episodes` envs, from the same starts every time.

    Taking the first episodes to end instead would favour short ones.
    """

    def __init__(self, settings: Settings, collector: Callable[[Behaviour], Collector]) -> None:
        self._settings, self._open = settings, collector
        self._collectors: dict[PolicySpec, Collector] = {}
        self._wanted: tuple[int, Policy] | None = None
        self._playing: int | None = None
        self.done = 0
        self._result: tuple[int, Evaluation] | None = None

    def submit(self, ticket: int, policy: Policy) -> None:
        """Drop what is being played, and score this. `status` gives the result with its ticket."""
        self._wanted = (ticket, policy)

    def step(self) -> bool:
        if (wanted := self._wanted) is None or (self._result and self._result[0] == wanted[0]):
            return False
        ticket, policy = wanted
        collector, count = self._collector(policy.spec), self._settings.eval_episodes
        if self._playing != ticket:
            self._playing, self._going = ticket, np.ones(count, bool)
            self._score = Evaluation(np.zeros(count), np.zeros(count, np.int64))
            collector.restart(seeds.stream(self._settings.seed, 0, EVALUATOR))
        outcome = collector.collect(policy.arrays, _PIECE_STEPS).outcome
        for reward, bad, over in zip(outcome.reward, outcome.bad, ended(outcome), strict=True):
            self._score.returns[:] += np.where(self._going & ~bad, reward, 0)
            self._score.lengths[:] += self._going
            self._going &= ~over
        if not self._going.any():
            self._result = (ticket, self._score)
        self.done += 1
        return True

    def _collector(self, policy_spec: PolicySpec) -> Collector:
        if policy_spec not in self._collectors:
            self._collectors[policy_spec] = self._open(deterministic(policy_spec))
        return self._collectors[policy_spec]

    def status(self) -> EvaluatorStatus:
        ticket, evaluation = self._result or (None, None)
        return EvaluatorStatus(ticket=ticket, evaluation=evaluation)
