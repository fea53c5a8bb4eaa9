"""Every setting, once. Flags, TOML keys, keywords and docs/settings.md all come from here.

A default below is what a stored config means when it lacks the key, so it never changes. Tuned
values go in presets.toml.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from headrace.config.kinds import (
    Choice,
    Count,
    Function,
    Keywords,
    Kind,
    Label,
    Real,
    Seeds,
    Switch,
    Text,
    Widths,
)

BACKENDS = ("positional", "spring", "generalized", "mjx")
OFF_POLICY = ("sac", "td3", "ddpg")
ALGOS = (*OFF_POLICY, "ppo")
CHANGEABLE = (  # when a run is resumed
    *("steps", "seconds", "target_return", "eval_every", "render_every", "wandb"),
    *("actors", "max_actors", "shards", "device", "engine", "address", "in_process"),
    *("checkpoint_seconds", "replay_seconds", "silent_seconds", "stuck_seconds"),
    *("env", "env_args", "randomize", "learning_rate", "precision"),
)


def _setting(group: str, default: Any, kind: Kind, about: str, *algos: str) -> Any:
    """`algos` are those that read it; all, if none is named."""
    facts = {"group": group, "kind": kind, "about": about, "algos": algos or ALGOS}
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class TaskSettings:
    """The env, its episodes and what the networks observe."""

    env: str = _setting("task", "", Function("ENV"), "what to train on; `headrace envs` lists them")
    backend: str | None = _setting(
        "task", None, Choice(BACKENDS), "Brax's physics; positional where a built-in env has it"
    )
    env_args: dict[str, Any] | None = _setting(
        "task", None, Keywords(), "keywords for the env's factory, or Playground config overrides"
    )
    randomize: str | None = _setting(
        "task", None, Function("FILE.py:FN"), "domain randomisation, drawn anew each episode"
    )
    episode_length: int | None = _setting(
        "task", None, Count(1, 10**9), "env steps before a cut-off; the env's own, or else 1000"
    )
    action_repeat: int | None = _setting(
        "task", None, Count(1, 1000), "env steps for each decision; the env's own, or else 1"
    )
    policy_obs: str = _setting(
        "task", "state", Text("KEY"), "the part of a dict observation that the policy sees"
    )
    critic_obs: str | None = _setting(
        "task",
        None,
        Text("KEY"),
        "the part that the critic sees as well; privileged_state where there is one",
    )


@dataclass(frozen=True)
class RunSettings:
    """The seed, the limits and the outputs of a run."""

    seed: int = _setting("run", 0, Count(0, 2**32 - 1), "seed of every random stream")
    seeds: tuple[int, ...] | None = _setting(
        "run", None, Seeds(), "one run for each of these seeds, and their mean and spread"
    )
    steps: int | None = _setting(
        "run", None, Count(1, 10**13), "stop after this many policy decisions in all"
    )
    seconds: float | None = _setting(
        "run", None, Real(0, above_low=True), "stop this long after the command started"
    )
    target_return: float | None = _setting(
        "run", None, Real(), "stop when an evaluation reaches this return"
    )
    out: str | None = _setting(
        "run", None, Text("DIR"), "run folder or URL; a new runs/ENV-ALGO-TIME"
    )
    resume: bool = _setting("run", False, Switch(), "go on with the run in out, if there is one")
    init_from: str | None = _setting(
        "run", None, Text("DIR"), "start from this run's networks, and take its algorithm and sizes"
    )
    checkpoint: str = _setting(
        "run", "final", Label("final|best|STEP"), "the one of init_from to take"
    )
    preset: str = _setting(
        "run", "auto", Choice(("auto", "cpu", "gpu")), "which tuned settings; those for the device"
    )
    eval_every: int = _setting("run", 250_000, Count(1, 10**13), "steps between evaluations")
    eval_episodes: int = _setting("run", 32, Count(1, 10_000), "episodes in an evaluation")
    render_every: int | None = _setting(
        "run", None, Count(1, 10**13), "steps between rollouts, which go to rollouts/"
    )
    wandb: str | None = _setting("run", None, Text("PROJECT"), "log to Weights & Biases")


@dataclass(frozen=True)
class PlacementSettings:
    """How many of each role there are, and where they run."""

    actors: int | Literal["auto"] = _setting(
        "placement", "auto", Count(1, 10_000, "auto"), "actor processes"
    )
    max_actors: int = _setting("placement", 256, Count(1, 10_000), "the most that auto starts")
    shards: int | Literal["auto"] = _setting(
        "placement", "auto", Count(1, 256, "auto"), "replay shards"
    )
    device: str = _setting(
        "placement", "auto", Choice(("auto", "cpu", "gpu")), "where the learner computes"
    )
    engine: str = _setting(
        "placement", "auto", Choice(("auto", "lanes", "xla")), "what steps the envs"
    )
    address: str | None = _setting(
        "placement", None, Text("ADDR"), "join this Ray cluster instead of starting a private one"
    )
    in_process: bool = _setting(
        "placement", False, Switch(), "run every part in turn, without Ray, for debugging"
    )


@dataclass(frozen=True)
class SafetySettings:
    """How often a run is saved, and when a role is given up."""

    checkpoint_seconds: float = _setting(
        "safety", 30.0, Real(0.1, 10**6), "longest time between checkpoints"
    )
    replay_seconds: float | Literal["off"] = _setting(
        "safety", 60.0, Real(0.1, 10**6, word="off"), "time between saves of replay", *OFF_POLICY
    )
    silent_seconds: float = _setting(
        "safety", 20.0, Real(1, 10**6), "replace a process that has not answered for this long"
    )
    stuck_seconds: float = _setting(
        "safety", 900.0, Real(1, 10**7), "end a run in which nothing has moved for this long"
    )


@dataclass(frozen=True)
class DataSettings:
    """The sizes and rates of what flows from the actors to the learner."""

    envs_per_actor: int = _setting("data", 256, Count(1, 2**20), "envs that an actor steps at once")
    chunk_steps: int = _setting("data", 16, Count(1, 2**16), "steps of each env in a chunk")
    n_step: int = _setting("data", 3, Count(1, 100), "rewards folded into a row", *OFF_POLICY)
    replay_capacity: int = _setting(
        "data", 10**6, Count(1, 10**12), "rows kept, over all shards", *OFF_POLICY
    )
    warmup_steps: int = _setting(
        "data", 16_384, Count(0, 10**12), "rows stored before learning", *OFF_POLICY
    )
    samples_per_insert: float | Literal["off"] = _setting(
        "data",
        4.0,
        Real(0.001, 10**5, word="off"),
        "rows trained on for each row stored, so PPO's epochs; off lets both sides run free",
    )
    batch_size: int = _setting("data", 512, Count(1, 2**20), "rows in a gradient step")
    updates_per_call: int = _setting(
        "data", 32, Count(1, 4096), "batches in a block, which is one device call; PPO's rollout"
    )
    prefetch: int = _setting("data", 2, Count(1, 64), "blocks a shard fetched ahead of the learner")
    priority_exponent: float = _setting(
        "data", 0.0, Real(0, 1), "draw rows by TD error to this power; 0 is uniform", *OFF_POLICY
    )
    importance_exponent: float = _setting(
        "data", 0.5, Real(0, 1), "how far weights undo the bias of priorities", *OFF_POLICY
    )
    max_lag: int = _setting(
        "data", 1, Count(0, 64), "most blocks learned between collecting a row and using it", "ppo"
    )

    algo: str = _setting("agent", "sac", Choice(ALGOS), "algorithm")

    @property
    def on_policy(self) -> bool:
        return self.algo not in OFF_POLICY

    @property
    def prioritised(self) -> bool:
        return self.priority_exponent > 0 and not self.on_policy

    @property
    def epochs(self) -> int:
        return int(self.samples_per_insert) if self.on_policy else 1

    @property
    def chunk_rows(self) -> int:
        return self.envs_per_actor * self.chunk_steps

    @property
    def block_rows(self) -> int:
        """Trajectories come in whole chunks."""
        rows = self.batch_size * self.updates_per_call
        return rows + -rows % self.chunk_rows if self.on_policy else rows

    @property
    def block_updates(self) -> int:
        return self.epochs * (self.block_rows // self.batch_size)

    @property
    def block_samples(self) -> int:
        return self.block_updates * self.batch_size

    @property
    def replay_rows(self) -> int:
        """The most that the shards hold between them."""
        return (1 + self.max_lag) * self.block_rows if self.on_policy else self.replay_capacity

    @property
    def ratio(self) -> float | None:
        return None if self.samples_per_insert == "off" else self.samples_per_insert


@dataclass(frozen=True)
class AgentSettings:
    """The networks and their training."""

    policy_layers: tuple[int, ...] = _setting("agent", (128, 128), Widths(), "hidden widths")
    critic_layers: tuple[int, ...] = _setting("agent", (128, 128), Widths(), "hidden widths")
    critic_atoms: int = _setting(
        "agent",
        1,
        Count(1, 1001),
        "returns in a distributional critic; 1 is a plain one",
        *OFF_POLICY,
    )
    precision: str = _setting(
        "agent", "float32", Choice(("float32", "bfloat16")), "of hidden layers on a GPU learner"
    )
    learning_rate: float = _setting("agent", 1e-3, Real(0, 1, above_low=True), "Adam's step size")
    learning_rate_schedule: str = _setting(
        "agent",
        "constant",
        Choice(("constant", "linear", "cosine")),
        "how it falls to zero as the run nears its limit",
    )
    discount: float = _setting("agent", 0.97, Real(0, 1), "for each policy decision")
    tau: float = _setting(
        "agent",
        0.05,
        Real(0, 1, above_low=True),
        "share of a network mixed into its target at each update",
        *OFF_POLICY,
    )
    initial_temperature: float = _setting(
        "agent", 0.01, Real(0, 1000, above_low=True), "first weight of the entropy bonus", "sac"
    )
    target_entropy: float = _setting(
        "agent",
        -1.0,
        Real(-100, 0.69),
        "entropy that the temperature aims at, for each action",
        "sac",
    )
    noise_min: float = _setting(
        "agent", 0.05, Real(0, 10), "exploration noise in an actor's calmest env", "td3", "ddpg"
    )
    noise_max: float = _setting("agent", 0.6, Real(0, 10), "and in its wildest", "td3", "ddpg")
    target_noise: float = _setting("agent", 0.2, Real(0, 10), "noise on the target's action", "td3")
    policy_delay: int = _setting(
        "agent", 2, Count(1, 100), "critic updates for each of the policy", "td3"
    )
    clip_range: float = _setting(
        "agent",
        0.2,
        Real(0, 1, above_low=True),
        "how far an action's probability ratio may move",
        "ppo",
    )
    gae_lambda: float = _setting(
        "agent", 0.95, Real(0, 1), "share of later errors in an advantage", "ppo"
    )
    entropy_cost: float = _setting("agent", 0.0, Real(0, 100), "weight of the entropy bonus", "ppo")
    initial_std: float = _setting(
        "agent",
        0.6,
        Real(0, 10, above_low=True),
        "first spread of continuous actions, before the tanh",
        "ppo",
    )


@dataclass(frozen=True)
class Settings(
    AgentSettings, DataSettings, SafetySettings, PlacementSettings, RunSettings, TaskSettings
):
    """All the groups. A layer asks for the group that it reads, and is given this."""
