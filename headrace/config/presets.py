"""Finds the tuned settings for an algorithm, an env and a device in presets.toml."""

import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

from headrace.config import algorithms


@dataclass(frozen=True)
class Entry:
    """One `[[preset]]` table: some values, and the runs that they are for."""

    patterns: dict[str, list[str]]  # lower-case globs for "algo", "reads", "env" or "device"
    values: dict[str, Any]

    def matches(self, run: dict[str, str]) -> bool:
        return all(
            any(fnmatchcase(run[key], pattern) for pattern in patterns)
            for key, patterns in self.patterns.items()
        )


@cache
def entries() -> list[Entry]:
    """The entries of presets.toml in order, with each `@name` replaced by that list of patterns."""
    document = tomllib.loads((files(__package__) / "presets.toml").read_text("utf-8"))
    found = []
    for table in document["preset"]:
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


def lookup(algo: str, env: str, device: str) -> dict[str, Any]:
    """The values of every entry that matches. A later entry wins."""
    run = {
        "algo": algo,
        "reads": algorithms.load(algo).reads.value,
        "env": env.lower() if ":" in env else canonical_name(env),
        "device": device,
    }
    values: dict[str, Any] = {}
    for entry in entries():
        if entry.matches(run):
            values |= entry.values
    return values
