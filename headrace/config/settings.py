"""Every setting, once. Flags, TOML keys, keywords and docs/settings.md all come from here.

A default below is what a stored config means when it lacks the key, so it never changes. Tuned
values go in presets.toml.
"""

from dataclasses import dataclass
from typing import Any, Literal

from headrace.config.declaration import Group, Mark, Setting, declared_in, setting
from headrace.config.kinds import (
    Choice,
    Count,
    Function,
    Keywords,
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


@dataclass(frozen=True)
class TaskSettings:
    """The env, its episodes and what the networks observe."""

    env: str = setting(
        Group.TASK,
        "",
        Function("ENV"),
        "what to train on; `headrace envs` lists them",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED | Mark.NAMES_ENV | Mark.USER_CODE | Mark.INSPECTED,
    )
    backend: str | None = setting(
        Group.TASK,
        None,
        Choice(BACKENDS),
        "Brax's physics; positional where a built-in env has it",
        Mark.INSPECTED,
    )
    env_args: dict[str, Any] | None = setting(
        Group.TASK,
        None,
        Keywords(),
        "keywords for the env's factory, or Playground config overrides",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED | Mark.NAMES_ENV | Mark.INSPECTED,
    )
    randomize: str | None = setting(
        Group.TASK,
        None,
        Function("FILE.py:FN"),
        "domain randomisation, drawn anew each episode",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED | Mark.NAMES_ENV | Mark.USER_CODE | Mark.INSPECTED,
    )
    episode_length: int | None = setting(
        Group.TASK,
        None,
        Count(1, 10**9),
        "env steps before a cut-off; the env's own, or else 1000",
        Mark.INSPECTED,
    )
    action_repeat: int | None = setting(
        Group.TASK,
        None,
        Count(1, 1000),
        "env steps for each decision; the env's own, or else 1",
        Mark.INSPECTED,
    )
    policy_obs: str = setting(
        Group.TASK,
        "state",
        Text("KEY"),
        "the part of a dict observation that the policy sees",
        Mark.SHAPES_NETWORKS | Mark.INSPECTED,
    )
    critic_obs: str | None = setting(
        Group.TASK,
        None,
        Text("KEY"),
        "the part that the critic sees as well; privileged_state where there is one",
        Mark.INHERITED | Mark.INSPECTED,
    )


@dataclass(frozen=True)
class RunSettings:
    """The seed, the limits and the outputs of a run."""

    seed: int = setting(Group.RUN, 0, Count(0, 2**32 - 1), "seed of every random stream")
    seeds: tuple[int, ...] | None = setting(
        Group.RUN, None, Seeds(), "one run for each of these seeds, and their mean and spread"
    )
    steps: int | None = setting(
        Group.RUN,
        None,
        Count(1, 10**13),
        "stop after this many policy decisions in all",
        Mark.CHANGEABLE | Mark.LIMIT,
    )
    seconds: float | None = setting(
        Group.RUN,
        None,
        Real(0, above_low=True),
        "stop this long after the command started",
        Mark.CHANGEABLE | Mark.LIMIT,
    )
    target_return: float | None = setting(
        Group.RUN,
        None,
        Real(),
        "stop when an evaluation reaches this return",
        Mark.CHANGEABLE | Mark.LIMIT,
    )
    out: str | None = setting(
        Group.RUN,
        None,
        Text("DIR"),
        "run folder or URL; a new runs/ENV-ALGO-TIME",
        Mark.START_ONLY | Mark.NOT_STORED,
    )
    resume: bool = setting(
        Group.RUN,
        False,
        Switch(),
        "go on with the run in out, if there is one",
        Mark.START_ONLY | Mark.NOT_STORED,
    )
    init_from: str | None = setting(
        Group.RUN,
        None,
        Text("DIR"),
        "start from this run's networks, and take its algorithm and sizes",
        Mark.START_ONLY,
    )
    checkpoint: str = setting(
        Group.RUN,
        "final",
        Label("final|best|STEP"),
        "the one of init_from to take",
        Mark.START_ONLY,
    )
    preset: str = setting(
        Group.RUN,
        "auto",
        Choice(("auto", "cpu", "gpu")),
        "which tuned settings; those for the device",
    )
    eval_every: int = setting(
        Group.RUN, 250_000, Count(1, 10**13), "steps between evaluations", Mark.CHANGEABLE
    )
    eval_episodes: int = setting(Group.RUN, 32, Count(1, 10_000), "episodes in an evaluation")
    render_every: int | None = setting(
        Group.RUN,
        None,
        Count(1, 10**13),
        "steps between rollouts, which go to rollouts/",
        Mark.CHANGEABLE,
    )
    wandb: str | None = setting(
        Group.RUN, None, Text("PROJECT"), "log to Weights & Biases", Mark.CHANGEABLE
    )


@dataclass(frozen=True)
class PlacementSettings:
    """How many of each role there are, and where they run."""

    actors: int | Literal["auto"] = setting(
        Group.PLACEMENT, "auto", Count(1, 10_000, "auto"), "actor processes", Mark.CHANGEABLE
    )
    max_actors: int = setting(
        Group.PLACEMENT, 256, Count(1, 10_000), "the most that auto starts", Mark.CHANGEABLE
    )
    shards: int | Literal["auto"] = setting(
        Group.PLACEMENT, "auto", Count(1, 256, "auto"), "replay shards", Mark.CHANGEABLE
    )
    device: str = setting(
        Group.PLACEMENT,
        "auto",
        Choice(("auto", "cpu", "gpu")),
        "where the learner computes",
        Mark.CHANGEABLE,
    )
    engine: str = setting(
        Group.PLACEMENT,
        "auto",
        Choice(("auto", "lanes", "xla")),
        "what steps the envs",
        Mark.CHANGEABLE | Mark.INSPECTED,
    )
    address: str | None = setting(
        Group.PLACEMENT,
        None,
        Text("ADDR"),
        "join this Ray cluster instead of starting a private one",
        Mark.CHANGEABLE | Mark.NOT_STORED,
    )
    in_process: bool = setting(
        Group.PLACEMENT,
        False,
        Switch(),
        "run every part in turn, without Ray, for debugging",
        Mark.CHANGEABLE,
    )


@dataclass(frozen=True)
class SafetySettings:
    """How often a run is saved, and when a role is given up."""

    checkpoint_seconds: float = setting(
        Group.SAFETY, 30.0, Real(0.1, 10**6), "longest time between checkpoints", Mark.CHANGEABLE
    )
    replay_seconds: float | Literal["off"] = setting(
        Group.SAFETY,
        60.0,
        Real(0.1, 10**6, word="off"),
        "time between saves of replay",
        Mark.CHANGEABLE,
        only_for=OFF_POLICY,
    )
    silent_seconds: float = setting(
        Group.SAFETY,
        20.0,
        Real(1, 10**6),
        "replace a process that has not answered for this long",
        Mark.CHANGEABLE,
    )
    stuck_seconds: float = setting(
        Group.SAFETY,
        900.0,
        Real(1, 10**7),
        "end a run in which nothing has moved for this long",
        Mark.CHANGEABLE,
    )


@dataclass(frozen=True)
class DataSettings:
    """The sizes and rates of what flows from the actors to the learner."""

    envs_per_actor: int = setting(
        Group.DATA, 256, Count(1, 2**20), "envs that an actor steps at once"
    )
    chunk_steps: int = setting(Group.DATA, 16, Count(1, 2**16), "steps of each env in a chunk")
    n_step: int = setting(
        Group.DATA,
        3,
        Count(1, 100),
        "rewards folded into a row",
        Mark.INHERITED,
        only_for=OFF_POLICY,
    )
    replay_capacity: int = setting(
        Group.DATA, 10**6, Count(1, 10**12), "rows kept, over all shards", only_for=OFF_POLICY
    )
    warmup_steps: int = setting(
        Group.DATA, 16_384, Count(0, 10**12), "rows stored before learning", only_for=OFF_POLICY
    )
    samples_per_insert: float | Literal["off"] = setting(
        Group.DATA,
        4.0,
        Real(0.001, 10**5, word="off"),
        "rows trained on for each row stored, so PPO's epochs; off lets both sides run free",
    )
    batch_size: int = setting(Group.DATA, 512, Count(1, 2**20), "rows in a gradient step")
    updates_per_call: int = setting(
        Group.DATA,
        32,
        Count(1, 4096),
        "batches in a block, which is one device call; PPO's rollout",
    )
    prefetch: int = setting(
        Group.DATA, 2, Count(1, 64), "blocks a shard fetched ahead of the learner"
    )
    priority_exponent: float = setting(
        Group.DATA,
        0.0,
        Real(0, 1),
        "draw rows by TD error to this power; 0 is uniform",
        only_for=OFF_POLICY,
    )
    importance_exponent: float = setting(
        Group.DATA,
        0.5,
        Real(0, 1),
        "how far weights undo the bias of priorities",
        only_for=OFF_POLICY,
    )
    max_lag: int = setting(
        Group.DATA,
        1,
        Count(0, 64),
        "most blocks learned between collecting a row and using it",
        only_for=("ppo",),
    )

    algo: str = setting(
        Group.AGENT, "sac", Choice(ALGOS), "algorithm", Mark.SHAPES_NETWORKS | Mark.INSPECTED
    )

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

    policy_layers: tuple[int, ...] = setting(
        Group.AGENT, (128, 128), Widths(), "hidden widths", Mark.SHAPES_NETWORKS | Mark.INSPECTED
    )
    critic_layers: tuple[int, ...] = setting(
        Group.AGENT, (128, 128), Widths(), "hidden widths", Mark.SHAPES_NETWORKS | Mark.INSPECTED
    )
    critic_atoms: int = setting(
        Group.AGENT,
        1,
        Count(1, 1001),
        "returns in a distributional critic; 1 is a plain one",
        Mark.SHAPES_NETWORKS | Mark.INSPECTED,
        only_for=OFF_POLICY,
    )
    precision: str = setting(
        Group.AGENT,
        "float32",
        Choice(("float32", "bfloat16")),
        "of hidden layers on a GPU learner",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED | Mark.INSPECTED,
    )
    learning_rate: float = setting(
        Group.AGENT,
        1e-3,
        Real(0, 1, above_low=True),
        "Adam's step size",
        Mark.CHANGEABLE | Mark.CHANGE_NOTED,
    )
    learning_rate_schedule: str = setting(
        Group.AGENT,
        "constant",
        Choice(("constant", "linear", "cosine")),
        "how it falls to zero as the run nears its limit",
        Mark.INSPECTED,
    )
    discount: float = setting(
        Group.AGENT, 0.97, Real(0, 1), "for each policy decision", Mark.INHERITED
    )
    tau: float = setting(
        Group.AGENT,
        0.05,
        Real(0, 1, above_low=True),
        "share of a network mixed into its target at each update",
        only_for=OFF_POLICY,
    )
    initial_temperature: float = setting(
        Group.AGENT,
        0.01,
        Real(0, 1000, above_low=True),
        "first weight of the entropy bonus",
        only_for=("sac",),
    )
    target_entropy: float = setting(
        Group.AGENT,
        -1.0,
        Real(-100, 0.69),
        "entropy that the temperature aims at, for each action",
        only_for=("sac",),
    )
    noise_min: float = setting(
        Group.AGENT,
        0.05,
        Real(0, 10),
        "exploration noise in an actor's calmest env",
        only_for=("td3", "ddpg"),
    )
    noise_max: float = setting(
        Group.AGENT, 0.6, Real(0, 10), "and in its wildest", only_for=("td3", "ddpg")
    )
    target_noise: float = setting(
        Group.AGENT, 0.2, Real(0, 10), "noise on the target's action", only_for=("td3",)
    )
    policy_delay: int = setting(
        Group.AGENT,
        2,
        Count(1, 100),
        "critic updates for each of the policy",
        Mark.INSPECTED,
        only_for=("td3",),
    )
    clip_range: float = setting(
        Group.AGENT,
        0.2,
        Real(0, 1, above_low=True),
        "how far an action's probability ratio may move",
        only_for=("ppo",),
    )
    gae_lambda: float = setting(
        Group.AGENT, 0.95, Real(0, 1), "share of later errors in an advantage", only_for=("ppo",)
    )
    entropy_cost: float = setting(
        Group.AGENT, 0.0, Real(0, 100), "weight of the entropy bonus", only_for=("ppo",)
    )
    initial_std: float = setting(
        Group.AGENT,
        0.6,
        Real(0, 10, above_low=True),
        "first spread of continuous actions, before the tanh",
        only_for=("ppo",),
    )


@dataclass(frozen=True)
class Settings(
    AgentSettings, DataSettings, SafetySettings, PlacementSettings, RunSettings, TaskSettings
):
    """All the groups. A layer asks for the group that it reads, and is given this."""


SETTINGS: dict[str, Setting] = declared_in(Settings)


def marked(marks: Mark) -> tuple[str, ...]:
    """The names of the settings that carry any of these marks, in the order of `SETTINGS`."""
    return tuple(name for name, described in SETTINGS.items() if described.marks & marks)


# Those that alter the experiment come last, as `headrace resume --help` lists them.
CHANGEABLE = tuple(
    sorted(marked(Mark.CHANGEABLE), key=lambda name: Mark.CHANGE_NOTED in SETTINGS[name].marks)
)
