"""Finds the tuned settings for an algorithm, an env and a device in presets.toml."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def entries() -> list[dict[str, Any]]:
    return tomllib.loads((files(__package__) / "presets.toml").read_text("utf-8"))["preset"]


def spelt_plainly(name: str) -> str:
    """A built-in env's name, however it was typed."""
    return name.strip().lower().replace("-", "_")


def lookup(algo: str, env: str, device: str) -> dict[str, Any]:
    """Every entry that matches, each over the ones before it."""
    env = env.lower() if ":" in env else spelt_plainly(env)
    facts = {"algo": algo, "env": env, "device": device}
    values: dict[str, Any] = {}
    for entry in entries():
        wanted = {fact: patterns.lower().split() for fact, patterns in entry["for"].items()}
        if all(any(fnmatchcase(facts[fact], p) for p in wanted[fact]) for fact in wanted):
            values |= {name: value for name, value in entry.items() if name != "for"}
    return values
