"""The actor role: for each lease, collect a chunk, fold it and send it to replay."""

from collections import deque

import numpy as np

from headrace.actors.builders import NStepBuilder, TrajectoryBuilder
from headrace.actors.collectors import Chunk, Collector
from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.messages import BadStep, ChunkReport, Lease, Weights
from headrace.core.peers import Peers
from headrace.core.roles import LEARNER, ActorRole
from headrace.core.specs import RowLayout
from headrace.core.status import ActorStatus
from headrace.envs.api import StepResult, culprit, ended
from headrace.replay_server.writer import Writer
from headrace.system.stopwatch import Stopwatch

_QUEUED_LEASES = 8  # more than the ledger keeps open, so only lapsed ones are pushed out
_HOPELESS_STEPS = 1000


def _metric_sums(outcome: StepResult) -> np.ndarray:
    """Each metric's sum over a chunk, without the bad steps and the values that are not finite."""
    with np.errstate(invalid="ignore"):
        sums = outcome.metrics.sum((0, 1), dtype=float)
    if outcome.bad.any() or not np.isfinite(sums).all():
        usable = np.nan_to_num(outcome.metrics[~outcome.bad], posinf=0, neginf=0)
        return usable.sum(0, dtype=float)
    return sums


class Actor(ActorRole):
    def __init__(
        self,
        name: str,
        settings: Settings,
        collector: Collector,
        layout: RowLayout | NStepBuilder | TrajectoryBuilder,  # TRANSITIONAL
        metrics: tuple[str, ...],
        peers: Peers,
        rng: np.random.Generator,
    ) -> None:
        self._name, self._settings, self._collector = name, settings, collector
        self._metrics, self._peers = metrics, peers
        self._writer = Writer(peers)
        self._leases: deque[Lease] = deque(maxlen=_QUEUED_LEASES)
        self._weights: Weights | None = None
        self._bad_in_a_row = self._reported = self.done = 0
        self._clock = Stopwatch("starting")
        collector.restart(rng)
        s = settings
        self._folder = (
            layout
            if not isinstance(layout, RowLayout)
            else TrajectoryBuilder(layout, s.discount)
            if s.on_policy
            else NStepBuilder(layout, s.n_step, s.discount)
        )
        self._returns = np.zeros(s.envs_per_actor)

    def set_weights(self, weights: Weights) -> None:
        held = self._weights
        if held is None or (weights.incarnation, weights.version) > (
            held.incarnation,
            held.version,
        ):
            self._weights = weights

    def grant(self, lease: Lease, weights: Weights | None = None) -> None:
        if weights is not None:
            self.set_weights(weights)
        self._leases.append(lease)

    def first_bad_step(self) -> BadStep | None:
        return self._collector.first_bad_step

    def step(self) -> bool:
        has_worked = self._step()
        self.done = self._reported  # only now: whoever watches has timed no step until it is over
        return has_worked

    def _step(self) -> bool:
        self._report()
        weights = self._weights
        if weights is None or self._peers.incarnation(LEARNER) != weights.incarnation:
            return False  # its learner has been replaced, or it cannot reach the new one yet
        if self._writer.full or not self._leases:
            self._clock.switch("replay" if self._writer.full else "learner")
            return False
        lease = self._leases.popleft()
        if lease.incarnation >= weights.incarnation:
            self._clock.switch("work")
            chunk_report, rows = self._fulfil(lease, weights)
            self._clock.switch("replay")
            self._writer.send(chunk_report, rows)
            self._clock.switch("learner")
            self._report()
        return True

    def _report(self) -> None:
        for chunk_report in self._writer.settled():
            self._peers.learner.report(chunk_report)
            self._reported += 1

    def _fulfil(self, lease: Lease, weights: Weights) -> tuple[ChunkReport, np.ndarray]:
        # The learner cannot use the last chunk until it hears that it is stored.
        chunk = self._collector.collect(weights.params, self._settings.chunk_steps, self._report)
        bad = chunk.outcome.bad
        self._bad_in_a_row = self._bad_in_a_row + bad.size if bad.all() else 0
        if self._bad_in_a_row >= _HOPELESS_STEPS:
            field = culprit(chunk.next_obs, chunk.outcome.reward) or culprit(chunk.obs)
            raise RunFailed(
                f"every step of the env gives NaN or huge numbers in {field or 'its physics'}"
            )
        returns = self._finished_returns(chunk)
        sums = _metric_sums(chunk.outcome)
        chunk_report = ChunkReport(
            lease=lease,
            actor=self._name,
            weights_version=weights.version,
            steps=bad.size,
            episodes=len(returns),
            return_sum=sum(returns),
            bad_steps=int(bad.sum()),
            metric_sums=dict(zip(self._metrics, sums.tolist(), strict=True)),
        )
        return chunk_report, self._folder.fold(chunk, weights.version)

    def _finished_returns(self, chunk: Chunk) -> list[float]:
        returns: list[float] = []
        rewards = np.where(chunk.outcome.bad, 0, chunk.outcome.reward)
        for reward, over in zip(rewards, ended(chunk.outcome), strict=True):
            self._returns += reward
            returns += self._returns[over].tolist()
            self._returns[over] = 0
        return returns

    def status(self) -> ActorStatus:
        return ActorStatus(activity=self._clock.activity, seconds=self._clock.totals())
