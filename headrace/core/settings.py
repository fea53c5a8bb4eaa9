"""Every setting, once. Flags, TOML keys, keywords and docs/settings.md all come from here.

A default below is what a stored config means when it lacks the key, so it never changes. Tuned
values go in presets.toml.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from headrace.core.kinds import Choice, Count, Function, Keywords, Kind, Real, Switch, Text, Widths

BACKENDS = ("positional", "spring", "generalized", "mjx")


def _setting(group: str, default: Any, kind: Kind, about: str) -> Any:
    return field(default=default, metadata={"group": group, "kind": kind, "about": about})


@dataclass(frozen=True)
class Settings:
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

    seed: int = _setting("run", 0, Count(0, 2**32 - 1), "seed of every random stream")
    steps: int | None = _setting(
        "run", None, Count(1, 10**13), "stop after this many policy decisions in all"
    )
    seconds: float | None = _setting(
        "run", None, Real(0, above_low=True), "stop this long after the command started"
    )
    target_return: float | None = _setting(
        "run", None, Real(), "stop when an evaluation reaches this return"
    )
    out: str | None = _setting("run", None, Text("DIR"), "run folder; a new runs/ENV-ALGO-TIME")
    eval_every: int = _setting("run", 250_000, Count(1, 10**13), "steps between evaluations")
    eval_episodes: int = _setting("run", 32, Count(1, 10_000), "episodes in an evaluation")

    actors: int | Literal["auto"] = _setting(
        "placement", "auto", Count(1, 10_000, "auto"), "actor processes"
    )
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

    envs_per_actor: int = _setting("data", 256, Count(1, 2**20), "envs that an actor steps at once")
    chunk_steps: int = _setting("data", 16, Count(1, 2**16), "steps of each env in a chunk")
    n_step: int = _setting("data", 3, Count(1, 100), "rewards folded into a row")
    replay_capacity: int = _setting("data", 10**6, Count(1, 10**12), "rows kept, over all shards")
    warmup_steps: int = _setting("data", 16_384, Count(0, 10**12), "rows stored before learning")
    samples_per_insert: float | Literal["off"] = _setting(
        "data",
        4.0,
        Real(0.001, 10**5, word="off"),
        "rows trained on for each row stored; off lets both sides run free",
    )
    batch_size: int = _setting("data", 512, Count(1, 2**20), "rows in a gradient step")
    updates_per_call: int = _setting(
        "data", 32, Count(1, 4096), "gradient steps in one device call, and batches in a block"
    )
    prefetch: int = _setting("data", 2, Count(1, 64), "blocks a shard fetched ahead of the learner")

    algo: str = _setting("agent", "sac", Choice(("sac",)), "algorithm")
    policy_layers: tuple[int, ...] = _setting("agent", (128, 128), Widths(), "hidden widths")
    critic_layers: tuple[int, ...] = _setting("agent", (128, 128), Widths(), "hidden widths")
    learning_rate: float = _setting("agent", 1e-3, Real(0, 1, above_low=True), "Adam's step size")
    learning_rate_schedule: str = _setting(
        "agent",
        "constant",
        Choice(("constant", "linear", "cosine")),
        "how it falls to zero as the run nears its limit",
    )
    discount: float = _setting("agent", 0.97, Real(0, 1), "for each policy decision")
    tau: float = _setting(
        "agent", 0.05, Real(0, 1, above_low=True), "share of the critics mixed into their targets"
    )
    initial_temperature: float = _setting(
        "agent", 0.01, Real(0, 1000, above_low=True), "first weight of the entropy bonus"
    )
    target_entropy: float = _setting(
        "agent", -1.0, Real(-100, 0.69), "entropy that the temperature aims at, for each action"
    )

    @property
    def chunk_rows(self) -> int:
        return self.envs_per_actor * self.chunk_steps

    @property
    def block_rows(self) -> int:
        return self.batch_size * self.updates_per_call

    @property
    def ratio(self) -> float | None:
        return None if self.samples_per_insert == "off" else self.samples_per_insert
