"""Finds the tuned settings for an algorithm, an env and a device in presets.toml."""

import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

from headrace.config import algorithms

# What a `[[device]]` table sets. A `[[task]]` table sets any other setting, and none of these.
DEVICE_SETTINGS = frozenset(
    {
        "replay_capacity",
        "samples_per_insert",
        "batch_size",
        "updates_per_call",
        "policy_layers",
        "critic_layers",
        "critic_atoms",
        "learning_rate",
        "learning_rate_schedule",
    }
)
PARTS = ("task", "device")


@dataclass(frozen=True)
class Entry:
    """One table of presets.toml: some values, and the runs that they are for."""

    patterns: dict[str, list[str]]  # lower-case globs for "algo", "reads", "env" and so on
    values: dict[str, Any]

    def matches(self, run: dict[str, tuple[str, ...]]) -> bool:
        """`run` has all the names that a run goes by, under each key."""
        return all(
            any(fnmatchcase(name, pattern) for name in run[key] for pattern in patterns)
            for key, patterns in self.patterns.items()
        )


@cache
def entries(part: str) -> list[Entry]:
    """One part's entries in order, with each `@name` replaced by that list of patterns."""
    document = tomllib.loads((files(__package__) / "presets.toml").read_text("utf-8"))
    found = []
    for table in document[part]:
        patterns = {}
        for key, text in table.pop("for").items():
            if text.startswith("@"):
                text = document["patterns"][text.removeprefix("@")]
            patterns[key] = text.lower().split()
        found.append(Entry(patterns, table))
    return found


def canonical_name(name: str) -> str:
    """A built-in env's name in its standard spelling, however it was typed."""
    return name.strip().lower().replace("-", "_")


def _as_matched(env: str) -> tuple[str]:
    return (env.strip().lower() if ":" in env else canonical_name(env),)


def algorithm_for(env: str) -> str:
    """The algorithm that learns this env best, where another than the default is named."""
    named = [entry for entry in entries("algo") if entry.matches({"env": _as_matched(env)})]
    return named[-1].values["algo"] if named else algorithms.DEFAULT_ALGO


def lookup(algo: str, env: str, device: str, symmetry: bool | None = None) -> dict[str, Any]:
    """The values of every entry that matches. A later entry wins.

    `symmetry` is None if it is left to the preset.
    """
    description = algorithms.described(algo)
    run = {
        "algo": description.presets,
        "reads": (description.reads.value,),
        "env": _as_matched(env),
        "device": (device,),
    }
    values: dict[str, Any] = {}
    for part in PARTS:
        for entry in entries(part):
            is_symmetric = values.get("symmetry") if symmetry is None else symmetry
            if entry.matches(run | {"symmetry": ("on" if is_symmetric else "off",)}):
                values |= entry.values
    return values
