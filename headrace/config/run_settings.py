"""The settings of what a run trains on, where it runs and what it writes."""

from dataclasses import dataclass
from typing import Any, Literal

from headrace.config.declaration import Group, Mark, setting
from headrace.config.kinds import (
    Choice,
    Count,
    Function,
    Keys,
    Keywords,
    Label,
    Real,
    Seeds,
    Switch,
    Text,
)
from headrace.core.agent import Reads

BACKENDS = ("positional", "spring", "generalized", "mjx")

_ENV_IDENTITY = Mark.NAMES_ENV | Mark.INSPECTED | Mark.CHANGEABLE | Mark.CHANGE_NOTED


@dataclass(frozen=True)
class TaskSettings:
    """The env, its episodes and what the networks observe."""

    env: str = setting(
        Group.TASK,
        "",
        Function("ENV"),
        "env to train on; `headrace envs` lists them",
        _ENV_IDENTITY | Mark.USER_CODE,
    )
    backend: str | None = setting(
        Group.TASK,
        None,
        Choice(BACKENDS),
        "Brax physics backend; by default positional, if the built-in env has it",
        Mark.INSPECTED,
    )
    env_args: dict[str, Any] | None = setting(
        Group.TASK,
        None,
        Keywords(),
        "keyword arguments for the env's factory, or Playground config overrides",
        _ENV_IDENTITY,
    )
    eval_env_args: dict[str, Any] | None = setting(
        Group.TASK,
        None,
        Keywords(),
        "keyword arguments that go over --env-args in the run's evaluations",
        Mark.INSPECTED | Mark.CHANGEABLE | Mark.CHANGE_NOTED,
    )
    randomize: str | None = setting(
        Group.TASK,
        None,
        Function("FILE.py:FN|playground|none"),
        "domain randomisation function, sampled for each episode; playground is the env's own",
        _ENV_IDENTITY | Mark.USER_CODE,
    )
    keep_info: str | None = setting(
        Group.TASK,
        None,
        Keys("KEY,KEY"),
        "keys of the state's info that pass from an env's episode to its next, in training",
        Mark.INSPECTED,
    )
    episode_length: int | None = setting(
        Group.TASK,
        None,
        Count(1, 10**9),
        "env steps before an episode is truncated; by default the env's own, or 1000",
        Mark.INSPECTED,
    )
    action_repeat: int | None = setting(
        Group.TASK,
        None,
        Count(1, 1000),
        "env steps for each policy action; by default the env's own, or 1",
        Mark.INSPECTED,
    )
    policy_obs: str = setting(
        Group.TASK,
        "state",
        Keys("KEY,KEY"),
        "keys of a dict observation that the policy sees; with no state, all but the critic's",
        Mark.SHAPES_NETWORKS | Mark.INSPECTED,
    )
    critic_obs: str | None = setting(
        Group.TASK,
        None,
        Keys("KEY,KEY"),
        "keys that the critic also sees; by default privileged_state, if the env has it",
        Mark.INHERITED | Mark.INSPECTED,
    )


@dataclass(frozen=True)
class RunSettings:
    """The seed, the limits and the outputs of a run."""

    seed: int = setting(Group.RUN, 0, Count(0, 2**32 - 1), "seed of all random number generators")
    seeds: tuple[int, ...] | None = setting(
        Group.RUN, None, Seeds(), "train one run for each seed, and report their mean and spread"
    )
    steps: int | None = setting(
        Group.RUN,
        None,
        Count(1, 10**13),
        "stop after this many policy steps, summed over all envs",
        Mark.LIMIT | Mark.CHANGEABLE,
    )
    seconds: float | None = setting(
        Group.RUN,
        None,
        Real(0, above_low=True),
        "stop this many seconds after the command started",
        Mark.LIMIT | Mark.CHANGEABLE,
    )
    target_return: float | None = setting(
        Group.RUN,
        None,
        Real(),
        "stop when an evaluation reaches this return",
        Mark.LIMIT | Mark.CHANGEABLE,
    )
    out: str | None = setting(
        Group.RUN,
        None,
        Text("DIR"),
        "run folder or URL; by default a new runs/ENV-ALGO-TIME",
        Mark.START_ONLY | Mark.NOT_STORED,
    )
    resume: bool = setting(
        Group.RUN,
        False,
        Switch(),
        "continue the run in --out, if there is one",
        Mark.START_ONLY | Mark.NOT_STORED,
    )
    init_from: str | None = setting(
        Group.RUN,
        None,
        Text("DIR"),
        "start from this run's networks, with its algorithm and network sizes",
        Mark.START_ONLY,
    )
    checkpoint: str = setting(
        Group.RUN,
        "final",
        Label("final|best|STEP"),
        "which checkpoint of --init-from to start from",
        Mark.START_ONLY,
    )
    preset: str = setting(
        Group.RUN,
        "auto",
        Choice(("auto", "cpu", "gpu")),
        "which tuned defaults to use; auto takes those for the learner's device",
    )
    eval_every: int = setting(
        Group.RUN, 250_000, Count(1, 10**13), "steps between evaluations", Mark.CHANGEABLE
    )
    eval_episodes: int = setting(Group.RUN, 32, Count(1, 10_000), "episodes in an evaluation")
    render_every: int | None = setting(
        Group.RUN,
        None,
        Count(1, 10**13),
        "steps between recordings of the policy, which are saved in rollouts/",
        Mark.CHANGEABLE,
    )
    wandb: str | None = setting(
        Group.RUN, None, Text("PROJECT"), "log to this Weights & Biases project", Mark.CHANGEABLE
    )


@dataclass(frozen=True)
class PlacementSettings:
    """How many of each role there are, and where they run."""

    actors: int | Literal["auto"] = setting(
        Group.PLACEMENT,
        "auto",
        Count(1, 10_000, "auto"),
        "number of actor processes",
        Mark.CHANGEABLE,
    )
    max_actors: int = setting(
        Group.PLACEMENT, 256, Count(1, 10_000), "upper limit for --actors auto", Mark.CHANGEABLE
    )
    shards: int | Literal["auto"] = setting(
        Group.PLACEMENT, "auto", Count(1, 256, "auto"), "number of replay shards", Mark.CHANGEABLE
    )
    device: str = setting(
        Group.PLACEMENT,
        "auto",
        Choice(("auto", "cpu", "gpu")),
        "device that the learner trains on",
        Mark.CHANGEABLE,
    )
    gpus: int | Literal["auto"] = setting(
        Group.PLACEMENT,
        "auto",
        Count(0, 64, "auto"),
        "number of GPUs that the learner splits each batch over; auto takes all of one machine's",
        Mark.CHANGEABLE,
    )
    device_replay: str = setting(
        Group.PLACEMENT,
        "auto",
        Choice(("auto", "on", "off")),
        "sample from a mirror of replay on the learner's device; auto does on a GPU with room",
        Mark.CHANGEABLE,
        only_with=Reads.TRANSITIONS,
    )
    engine: str = setting(
        Group.PLACEMENT,
        "auto",
        Choice(("auto", "lanes", "xla")),
        "engine that steps a JAX env",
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
        "run everything in one process, without Ray, for debugging",
        Mark.CHANGEABLE,
    )

    @property
    def wants_gpu(self) -> bool:
        """Whether the learner takes a GPU where there is one."""
        return self.device != "cpu" and self.gpus != 0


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
        "time between saves of the replay buffer; off never saves it",
        Mark.CHANGEABLE,
        only_with=Reads.TRANSITIONS,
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
        "end a run that has made no progress for this long",
        Mark.CHANGEABLE,
    )
