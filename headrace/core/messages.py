"""What roles send one another. Those that outlive a call carry the epoch of their learner."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.policies.policy import Policy


class Weights(NamedTuple):
    incarnation: int
    version: int  # gradient steps behind them
    env_steps: int
    params: Any


class Lease(NamedTuple):
    """Leave to collect one chunk."""

    incarnation: int
    number: int


class ShardStats(NamedTuple):
    """How full a shard is. Of two, the greater is the newer."""

    stamp: int
    rows: int
    mass: float  # its share of the samples is in proportion to this
    written: int = 0  # rows since it was built, the overwritten too


class Piece(NamedTuple):
    """Rows of a shard in the order that they came, on their way to or from a snapshot."""

    rows: NDArray[np.float32]
    masses: NDArray[np.float64] | None = None  # if they are drawn by priority

    def part(self, which: slice) -> "Piece":
        return Piece(self.rows[which], None if self.masses is None else self.masses[which])


class ChunkReport(NamedTuple):
    """What became of a lease."""

    lease: Lease
    actor: str
    weights_version: int
    steps: int
    episodes: int
    return_sum: float
    bad_steps: int  # that ended in a non-finite state
    metric_sums: dict[str, float]  # the env's own, over the other steps
    # The writer fills in the rest.
    shard: str = ""
    rows: int = 0  # stored
    lost_rows: int = 0
    stats: ShardStats | None = None
    shard_incarnation: int = 0

    def lost(self) -> "ChunkReport":
        return self._replace(rows=0, lost_rows=self.rows + self.lost_rows, stats=None)


class Block(NamedTuple):
    """Sampled rows, with what is needed to weigh them and to find them again."""

    rows: NDArray[np.float32]  # [..., width]
    ids: NDArray[np.int64]  # shard << 40 | slot
    generations: NDArray[np.int64]  # how often the slot had been overwritten
    probabilities: NDArray[np.float32]


class DeviceBatch(NamedTuple):
    """What the learner's device gets for one call."""

    rows: Any  # transitions [K, B, width], or trajectories [T, N, width]
    weights: Any = None  # [K, B] importance weights, if the rows were drawn by priority
    order: Any = None  # [K, B] places among the T x N steps of trajectories


class BadStep(NamedTuple):
    """One env's step that gave numbers that cannot be used."""

    obs: dict[str, Any]
    episode: list[
        Any
    ]  # all its arrays before the step, the observation's first; none for Gymnasium
    action: Any
    reward: Any
    next_obs: dict[str, Any]


class Evaluation(NamedTuple):
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in policy decisions


Part = dict[str, NDArray[Any]]  # arrays by name

NETWORKS = "networks"  # the part that another run can start from
OPTIMISERS = "optimisers"  # the rest of the learner's state


class Checkpoint(NamedTuple):
    """A policy, the point in the run that it comes from, and all that a resume needs.

    Each of `parts` is stored as NAME.safetensors, so adding one needs no change to the store.
    """

    policy: Policy
    env_steps: int
    gradient_steps: int
    parts: Mapping[str, Part] = {}
    totals: dict[str, Any] | None = None  # the ledger's

    @property
    def networks(self) -> Part:
        return self.parts.get(NETWORKS, {})

    @property
    def optimisers(self) -> Part:
        return self.parts.get(OPTIMISERS, {})
