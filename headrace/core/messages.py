"""The messages that roles send one another.

Weights and leases carry their learner's incarnation, so those of a replaced learner can be dropped.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.policies.curriculum import Stage
from headrace.policies.policy import Policy
from headrace.policies.spaces import Obs


class Weights(NamedTuple):
    """The parameters that actors explore with, and the point in the run that they come from."""

    incarnation: int
    version: int  # the number of gradient steps that made them
    env_steps: int
    params: Any  # a tree of NumPy arrays, whose shape is the algorithm's own
    curriculum: Stage | None = None  # that new episodes start from, if the env has one


class Lease(NamedTuple):
    """Permission for an actor to collect one chunk. It is also that chunk's id."""

    incarnation: int
    number: int


class ShardStats(NamedTuple):
    """How full a shard is. Of two from one shard, the greater is the newer."""

    sequence: int  # grows with each one that the shard gives out
    rows: int
    mass: float  # its share of the samples is in proportion to this
    written: int = 0  # rows since it was built, including those since overwritten


class Piece(NamedTuple):
    """Consecutive rows of a shard, oldest first, on their way to or from saved replay."""

    rows: NDArray[np.float32]
    masses: NDArray[np.float64] | None = None  # if they are drawn by priority

    def part(self, which: slice) -> "Piece":
        """A view of some of the rows, with their masses."""
        masses = None if self.masses is None else self.masses[which]
        return Piece(self.rows[which], masses)


class EpisodeSums(NamedTuple):
    """Totals over whole episodes, by the names of the `stats` that are their means."""

    sums: Mapping[str, float] = {}
    counts: Mapping[str, int] = {}  # of the episodes in each sum, which have a finite value

    @property
    def episodes(self) -> int:
        return self.counts.get("length", 0)

    def plus(self, other: "EpisodeSums") -> "EpisodeSums":
        sums = dict(self.sums)
        counts = dict(self.counts)
        for name, total in other.sums.items():
            sums[name] = sums.get(name, 0.0) + total
            counts[name] = counts.get(name, 0) + other.counts[name]
        return EpisodeSums(sums, counts)

    def means(self) -> dict[str, float]:
        """A mean over no episodes is NaN."""
        return {
            name: total / self.counts[name] if self.counts[name] else math.nan
            for name, total in self.sums.items()
        }


class ChunkReport(NamedTuple):
    """Tells the learner what an actor collected under a lease, and whether it was stored."""

    lease: Lease
    actor: str
    weights_version: int
    steps: int
    episodes: int  # that ended, and not in a bad step
    return_sum: float
    bad_steps: int  # that ended in a non-finite state
    metric_sums: dict[str, float]  # of the finite values of the env's own, over the other steps
    # The writer fills in these five.
    shard: str = ""
    rows: int = 0  # stored
    lost_rows: int = 0
    stats: ShardStats | None = None
    shard_incarnation: int = 0

    metrics_not_finite: Mapping[str, int] = {}  # how many values `metric_sums` leaves out, if any
    episode_sums: EpisodeSums | None = None  # only if the env has a curriculum

    def lost(self) -> "ChunkReport":
        """The same report, with its stored rows counted as lost."""
        return self._replace(rows=0, lost_rows=self.rows + self.lost_rows, stats=None)


class SampledRows(NamedTuple):
    """Sampled rows, with what is needed for importance weights and for updating priorities."""

    rows: NDArray[np.float32]  # [..., width]
    ids: NDArray[np.int64]  # shard << 40 | slot
    generations: NDArray[np.int64]  # how often the slot had been overwritten
    probabilities: NDArray[np.float32]


class DeviceBatch(NamedTuple):
    """The input of one compiled call: a block of K batches of B rows, in NumPy or on the device."""

    rows: Any  # transitions [K, B, width], or trajectories [T, N, width]
    weights: Any = None  # [K, B] importance weights, if the rows were drawn by priority
    order: Any = None  # [K, B] indices into the T x N steps, for trajectories


class BadStep(NamedTuple):
    """One env's step that gave NaN or huge numbers, kept so that the user can reproduce it."""

    obs: Obs
    # The env's arrays before the step, the observation's first. Empty for a Gymnasium env.
    episode: list[NDArray[Any]]
    action: NDArray[np.float32]
    reward: NDArray[np.float32]
    next_obs: Obs


class Score(NamedTuple):
    """What an evaluation says of a policy. The default is that of a policy that has had none."""

    eval_return: float | None = None  # the mean over the episodes that were not bad, if any
    bad_episodes: int = 0

    @classmethod
    def of_run(cls, summary: Mapping[str, Any]) -> "Score":
        """The score of a run's final policy, from its summary.json."""
        return cls(summary.get("eval_return"), summary.get("eval_bad_episodes", 0))

    @property
    def is_known(self) -> bool:
        return self.eval_return is not None or self.bad_episodes > 0

    @property
    def ranked_return(self) -> float | None:
        """The return by which a policy is the best or reaches a target. A bad episode voids it."""
        return None if self.bad_episodes else self.eval_return


class Evaluation(NamedTuple):
    """A policy's episodes, with one entry for each. Its figures leave the bad ones out."""

    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]  # in policy decisions
    bad: NDArray[np.bool_]  # it ended in a step that gave NaN or huge numbers

    @property
    def score(self) -> Score:
        return Score(self._over_sound(np.mean, self.returns), int(self.bad.sum()))

    @property
    def return_std(self) -> float | None:
        return self._over_sound(np.std, self.returns)

    @property
    def mean_length(self) -> float | None:
        return self._over_sound(np.mean, self.lengths)

    def _over_sound(self, statistic: Callable[..., Any], values: NDArray[Any]) -> float | None:
        if self.bad.all():
            return None
        return float(statistic(values[~self.bad]))


Part = dict[str, NDArray[Any]]  # arrays by name

NETWORKS = "networks"  # the part that another run can start from
OPTIMISERS = "optimisers"  # the rest of the learner's state
CURRICULUM = "curriculum"  # only if the env has one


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
