"""An actor with no env, for benchmarks of what comes after it."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import ChunkReport, Lease, Weights
from headrace.core.peers import Peers
from headrace.replay_server.writer import Writer


class StandInActor:
    """Answers each lease with the same ready-made chunk, through a real actor's writer.

    Any thread may call `grant`, and one calls `step`.
    """

    def __init__(self, name: str, peers: Peers, chunk: NDArray[np.float32]) -> None:
        self._name = name
        self._peers = peers
        self._chunk = chunk
        self._writer = Writer(peers)
        self._leases: deque[Lease] = deque()
        self._weights_version = 0

    def grant(self, lease: Lease, weights: Weights | None = None) -> None:
        if weights is not None:
            self._weights_version = weights.version
        self._leases.append(lease)

    def step(self) -> bool:
        """Send a chunk if there is a lease for one, and report those that have been stored."""
        can_send = bool(self._leases) and not self._writer.is_full
        if can_send:
            steps = self._chunk[..., 0].size
            lease = self._leases.popleft()
            report = ChunkReport(lease, self._name, self._weights_version, steps, 0, 0.0, 0, {})
            self._writer.send(report, self._chunk)
        reports = list(self._writer.completed())
        for report in reports:
            self._peers.learner.report(report)
        return can_send or bool(reports)
