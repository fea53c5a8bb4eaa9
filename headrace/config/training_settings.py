"""The settings of learning that algorithms have in common: the data and the networks."""

from dataclasses import dataclass
from typing import Any, Literal

from headrace.config import algorithms
from headrace.config.declaration import Group, Mark, setting
from headrace.config.kinds import (
    Choice,
    Count,
    Function,
    Keys,
    Keywords,
    MetricWeights,
    Real,
    Switch,
    Widths,
)
from headrace.core.agent import Reads

_NETWORK_SHAPE = Mark.SHAPES_NETWORKS | Mark.INSPECTED
_AGENT_CODE = _NETWORK_SHAPE | Mark.AGENT_CODE | Mark.CHANGEABLE  # its file may move


@dataclass(frozen=True)
class DataSettings:
    """The sizes and rates of what flows from the actors to the learner.

    A chunk is what an actor sends in one message, and a block is what the learner trains on in
    one device call. `algo` and `memory` are here because they decide what kind of data flows.
    """

    envs_per_actor: int = setting(
        Group.DATA, 256, Count(1, 2**20), "envs that each actor steps in parallel"
    )
    chunk_steps: int = setting(
        Group.DATA,
        16,
        Count(1, 2**16),
        "steps of each env that an actor collects and sends as one chunk",
    )
    n_step: int = setting(
        Group.DATA,
        3,
        Count(1, 100),
        "steps in an n-step return",
        Mark.INHERITED,
        only_with=Reads.TRANSITIONS,
    )
    replay_capacity: int = setting(
        Group.DATA,
        10**6,
        Count(1, 10**12),
        "transitions in the replay buffer, summed over all shards",
        only_with=Reads.TRANSITIONS,
    )
    warmup_steps: int = setting(
        Group.DATA,
        16_384,
        Count(0, 10**12),
        "transitions to collect before learning starts",
        only_with=Reads.TRANSITIONS,
    )
    samples_per_insert: float | Literal["off"] = setting(
        Group.DATA,
        4.0,
        Real(0.001, 10**5, word="off"),
        "replay ratio: rows trained on for each row collected, which for an on-policy algorithm "
        "is the number of epochs; off lets the actors and the learner run at their own speeds",
    )
    batch_size: int = setting(Group.DATA, 512, Count(1, 2**20), "rows in each gradient step")
    updates_per_call: int = setting(
        Group.DATA,
        32,
        Count(1, 4096),
        "batches in a block, which is one device call and an on-policy algorithm's rollout",
    )
    prefetch: int = setting(
        Group.DATA, 2, Count(1, 64), "blocks that the learner fetches in advance, for each shard"
    )
    priority_exponent: float = setting(
        Group.DATA,
        0.0,
        Real(0, 1),
        "prioritised replay's alpha: rows are sampled by TD error to this power; 0 is uniform",
        only_with=Reads.TRANSITIONS,
    )
    importance_exponent: float = setting(
        Group.DATA,
        0.5,
        Real(0, 1),
        "prioritised replay's beta: the exponent of the importance-sampling weights",
        only_with=Reads.TRANSITIONS,
    )
    max_lag: int = setting(
        Group.DATA,
        1,
        Count(0, 64),
        "most rollouts trained on between collecting a row and using it; 0 is synchronous",
        only_with=Reads.TRAJECTORIES,
    )
    penalty_ramp: int = setting(
        Group.DATA,
        0,
        Count(0, 10**13),
        "steps over which the reward's terms, but for task_rewards, rise from nothing to their "
        "full weight in training; the env logs each term as the metric reward/NAME",
    )
    task_rewards: str = setting(
        Group.DATA,
        "track*",
        Keys("NAME,NAME"),
        "the reward's terms that penalty_ramp leaves at full weight; * stands for any text",
    )
    reward_bonus: str = setting(
        Group.DATA,
        MetricWeights.NONE,
        MetricWeights(),
        "metrics of the env that are added to the reward in training, each times its weight",
    )
    algo: str = setting(
        Group.AGENT,
        algorithms.DEFAULT_ALGO,
        algorithms.AlgorithmName(),
        "learning algorithm; a robot's preset may name another",
        _AGENT_CODE,
    )
    memory: str | None = setting(
        Group.EXTENDING,
        None,
        Choice(("gru", "lstm")),
        "give the policy a recurrent cell, as wide as its first hidden layer; for ppo and distill",
        _NETWORK_SHAPE,
    )

    @property
    def reads(self) -> Reads:
        """What the algorithm learns from."""
        return algorithms.described(self.algo).reads

    @property
    def on_policy(self) -> bool:
        return self.reads == Reads.TRAJECTORIES

    @property
    def prioritised(self) -> bool:
        return self.priority_exponent > 0 and not self.on_policy

    @property
    def epochs(self) -> int:
        """The learner's passes over each block."""
        return int(self.samples_per_insert) if self.on_policy else 1

    @property
    def chunk_rows(self) -> int:
        return self.envs_per_actor * self.chunk_steps

    @property
    def block_rows(self) -> int:
        """The rows in a block. A block of trajectories is rounded up to whole chunks."""
        rows = self.batch_size * self.updates_per_call
        if self.on_policy:
            rows += -rows % self.chunk_rows
        return rows

    @property
    def block_updates(self) -> int:
        """The gradient steps in a block, over all epochs."""
        return self.epochs * (self.block_rows // self.batch_size)

    @property
    def block_samples(self) -> int:
        """The rows trained on in a block, with a row counted once for each epoch."""
        return self.block_updates * self.batch_size

    @property
    def replay_rows(self) -> int:
        """The most rows that the shards hold between them."""
        if self.on_policy:
            return (1 + self.max_lag) * self.block_rows
        return self.replay_capacity

    @property
    def ratio(self) -> float | None:
        """The replay ratio, or None if it is off."""
        return None if self.samples_per_insert == "off" else self.samples_per_insert


@dataclass(frozen=True)
class AgentSettings:
    """The networks and their training. An algorithm declares its own options in its module."""

    policy_layers: tuple[int, ...] = setting(
        Group.AGENT, (128, 128), Widths(), "widths of the policy's hidden layers", _NETWORK_SHAPE
    )
    critic_layers: tuple[int, ...] = setting(
        Group.AGENT, (128, 128), Widths(), "widths of the critic's hidden layers", _NETWORK_SHAPE
    )
    critic_atoms: int = setting(
        Group.AGENT,
        1,
        Count(1, 1001),
        "atoms of a distributional critic; 1 gives a plain Q function",
        _NETWORK_SHAPE,
        only_with=Reads.TRANSITIONS,
    )
    precision: str = setting(
        Group.AGENT,
        "float32",
        Choice(("float32", "bfloat16")),
        "float type that a GPU learner computes hidden layers in",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED | Mark.INSPECTED,
    )
    learning_rate: float = setting(
        Group.AGENT,
        1e-3,
        Real(0, 1, above_low=True),
        "learning rate of the Adam optimiser",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED,
    )
    learning_rate_schedule: str = setting(
        Group.AGENT,
        "constant",
        Choice(("constant", "linear", "cosine")),
        "how the learning rate decays to zero as the run nears its limit",
        Mark.INSPECTED,
    )
    discount: float = setting(
        Group.AGENT,
        0.97,
        Real(0, 1),
        "discount factor (gamma) for each policy step",
        Mark.INHERITED,
    )
    tau: float = setting(
        Group.AGENT,
        0.05,
        Real(0, 1, above_low=True),
        "Polyak averaging rate: how far a target network moves at each update",
        only_with=Reads.TRANSITIONS,
    )
    algo_args: dict[str, Any] | None = setting(
        Group.EXTENDING, None, Keywords(), "options of your own algorithm", Mark.INSPECTED
    )
    policy_network: str | None = setting(
        Group.EXTENDING,
        None,
        Function("FILE.py:FACTORY"),
        "your own policy network: factory(outputs) gives a flax module",
        _AGENT_CODE,
    )
    critic_network: str | None = setting(
        Group.EXTENDING,
        None,
        Function("FILE.py:FACTORY"),
        "your own critic network, likewise",
        _AGENT_CODE,
    )
    activation: str = setting(
        Group.EXTENDING,
        "auto",
        Choice(("auto", "relu", "tanh", "elu", "gelu", "silu", "swish", "selu", "leaky_relu")),
        "activation of the built-in networks; auto is relu, or tanh for an on-policy algorithm",
        _NETWORK_SHAPE,
    )
    layer_norm: bool = setting(
        Group.EXTENDING,
        False,
        Switch(),
        "put a LayerNorm before each activation of the built-in networks",
        _NETWORK_SHAPE,
    )
    symmetry: bool = setting(
        Group.EXTENDING,
        False,
        Switch(),
        "make the policy and the critic symmetric under the env's mirror(obs, action)",
        _NETWORK_SHAPE,
    )
