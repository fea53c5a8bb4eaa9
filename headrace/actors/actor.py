"""The actor role: for each lease, it collects a chunk, builds its rows and sends them to replay."""

import time
from collections import deque

import numpy as np
from numpy.typing import NDArray

from headrace.actors.builders import ChunkBuilder
from headrace.actors.collectors import Chunk, Collector
from headrace.actors.episode_tracker import EpisodeTracker
from headrace.actors.reward_bonus import RewardBonus
from headrace.actors.reward_ramp import RewardRamp
from headrace.config.kinds import MetricWeights
from headrace.config.settings import DataSettings
from headrace.core.errors import RunFailed
from headrace.core.messages import BadStep, ChunkReport, Lease, Weights
from headrace.core.peers import Peers
from headrace.core.roles import LEARNER, ActorRole
from headrace.core.status import Activity, ActorStatus
from headrace.envs.api import StepResult, bad_field_name, ended
from headrace.policies.curriculum import Stage
from headrace.policies.penalty_ramp import RewardTerms, penalty_scale
from headrace.replay_server.writer import Writer
from headrace.system.stopwatch import Clock, Stopwatch

_QUEUED_LEASES = 8  # more than the ledger keeps open, so only lapsed ones are pushed out
_MOST_BAD_STEPS_IN_A_ROW = 1000


class Actor(ActorRole):
    """Collects one chunk for each lease, with the newest weights that it has.

    The call thread only replaces the weights and appends leases. The step thread reads those, and
    owns the rest: the collector, the builder and the writer.
    """

    def __init__(
        self,
        name: str,
        settings: DataSettings,
        collector: Collector,
        builder: ChunkBuilder,
        metric_names: tuple[str, ...],
        peers: Peers,
        rng: np.random.Generator,
        clock: Clock = time.monotonic,
    ) -> None:
        self.work_count = 0
        self._name = name
        self._chunk_steps = settings.chunk_steps
        self._collector = collector
        self._builder = builder
        self._metric_names = metric_names
        self._ramp_steps = settings.penalty_ramp
        self._ramp = RewardRamp(RewardTerms.among(metric_names, settings.task_rewards))
        self._bonus = RewardBonus(metric_names, MetricWeights.as_dict(settings.reward_bonus))
        self._peers = peers
        self._writer = Writer(peers, clock)
        self._leases: deque[Lease] = deque(maxlen=_QUEUED_LEASES)
        self._weights: Weights | None = None
        self._running_returns = np.zeros(settings.envs_per_actor)
        self._rng = rng
        self._tracker: EpisodeTracker | None = None  # from the first stage of a curriculum on
        self._bad_steps_in_a_row = 0
        self._chunks_reported = 0
        self._stopwatch = Stopwatch(Activity.STARTING, clock)
        collector.restart(rng)

    def grant(self, lease: Lease, weights: Weights | None = None) -> None:
        if weights is not None and _is_newer(weights, self._weights):
            self._weights = weights
        self._leases.append(lease)

    def first_bad_step(self) -> BadStep | None:
        return self._collector.first_bad_step

    def status(self) -> ActorStatus:
        return ActorStatus(activity=self._stopwatch.activity, seconds=self._stopwatch.totals())

    def step(self) -> bool:
        self._report_completed()
        has_worked = self._serve_next_lease()
        # A hang is judged by the steps timed so far, so work counts only once its step is over.
        self.work_count = self._chunks_reported
        return has_worked

    def _serve_next_lease(self) -> bool:
        has_lease = bool(self._leases)  # read first, so that the weights are as new as the lease
        weights = self._weights
        if weights is None or self._peers.incarnation(LEARNER) != weights.incarnation:
            return False  # its learner has been replaced, or it cannot reach the new one yet
        if self._writer.is_full:
            self._stopwatch.switch(Activity.WAITING_FOR_REPLAY)
            return False
        if not has_lease:
            self._stopwatch.switch(Activity.WAITING_FOR_LEARNER)
            return False
        lease = self._leases.popleft()
        if lease.incarnation < weights.incarnation:
            return True  # a replaced learner's lease is dropped
        self._stopwatch.switch(Activity.WORK)
        if weights.curriculum is not None:
            self._follow_curriculum(weights.curriculum)
        # The learner cannot use the chunk before this one until it is reported, so report early.
        chunk = self._collector.collect(weights.params, self._chunk_steps, self._report_completed)
        self._fail_if_env_is_broken(chunk)
        report = self._summarise(chunk.result, lease, weights.version)
        scale = penalty_scale(weights.env_steps, self._ramp_steps)
        chunk = chunk._replace(result=self._bonus.added(self._ramp.scaled(chunk.result, scale)))
        rows = self._builder.build_rows(chunk, weights.version)
        self._stopwatch.switch(Activity.WAITING_FOR_REPLAY)
        self._writer.send(report, rows)
        self._stopwatch.switch(Activity.WAITING_FOR_LEARNER)
        self._report_completed()
        return True

    def _follow_curriculum(self, stage: Stage) -> None:
        """The envs were reset before the run's stage was known, so the first one restarts them."""
        self._collector.set_curriculum(stage)
        if self._tracker is None:
            self._collector.restart(self._rng)
            self._tracker = EpisodeTracker(len(self._running_returns), self._metric_names)

    def _report_completed(self) -> None:
        for report in self._writer.completed():
            self._peers.learner.report(report)
            self._chunks_reported += 1

    def _fail_if_env_is_broken(self, chunk: Chunk) -> None:
        if not chunk.result.bad.all():
            self._bad_steps_in_a_row = 0
            return
        self._bad_steps_in_a_row += chunk.result.bad.size
        if self._bad_steps_in_a_row >= _MOST_BAD_STEPS_IN_A_ROW:
            field = bad_field_name(chunk.next_obs, chunk.result.reward) or bad_field_name(chunk.obs)
            raise RunFailed(
                f"every step of the env gives NaN or huge numbers in {field or 'its physics'}"
            )

    def _summarise(self, steps: StepResult, lease: Lease, weights_version: int) -> ChunkReport:
        returns = self._finished_returns(steps)
        sums, left_out = _metric_sums(steps)
        counts = zip(self._metric_names, left_out.tolist(), strict=True)
        return ChunkReport(
            lease=lease,
            actor=self._name,
            weights_version=weights_version,
            steps=steps.bad.size,
            episodes=len(returns),
            return_sum=sum(returns),
            bad_steps=int(steps.bad.sum()),
            metric_sums=dict(zip(self._metric_names, sums.tolist(), strict=True)),
            metrics_not_finite={name: count for name, count in counts if count},
            episode_sums=self._tracker.add(steps) if self._tracker else None,
        )

    def _finished_returns(self, steps: StepResult) -> list[float]:
        """Add the rewards to the running returns, and give those of the episodes that ended.

        An episode that a bad step cut short has no return.
        """
        returns: list[float] = []
        rewards = np.where(steps.bad, 0, steps.reward)
        ends = ended(steps)
        for reward, has_ended, is_whole in zip(rewards, ends, ends & ~steps.bad, strict=True):
            self._running_returns += reward
            returns += self._running_returns[is_whole].tolist()
            self._running_returns[has_ended] = 0
        return returns


def _is_newer(weights: Weights, held: Weights | None) -> bool:
    if held is None:
        return True
    return (weights.incarnation, weights.version) > (held.incarnation, held.version)


def _metric_sums(steps: StepResult) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Over the steps that are not bad: each metric's finite values summed, and the rest counted."""
    with np.errstate(invalid="ignore"):
        sums = steps.metrics.sum((0, 1), dtype=float)
    if np.isfinite(sums).all() and not steps.bad.any():
        return sums, np.zeros(len(sums), np.int64)
    values = steps.metrics[~steps.bad]
    is_finite = np.isfinite(values)
    return values.sum(0, dtype=float, where=is_finite), (~is_finite).sum(0)
