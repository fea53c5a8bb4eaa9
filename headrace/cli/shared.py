"""The flags and the steps that several commands have in common."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace.cli.flags import add_setting
from headrace.config import loader
from headrace.config.settings import SETTINGS, Settings
from headrace.envs import sources
from headrace.launch.runtime.xla_cache import xla_cache
from headrace.system.processes import cpu_only

if TYPE_CHECKING:
    from headrace.runs.origin import Origin
    from headrace.runs.store import Place

type Commands = argparse._SubParsersAction[Any]  # what `add_subparsers` returns

_STDOUT = 1
_STDERR = 2

# The help of each setting that may replace a run's own when its policy is played.
_PLAYBACK_HELP = {
    "seed": "seed of the episodes' initial states [the run's]",
    "env": "env to play in [the run's]",
    "backend": "physics backend to play on [the run's]",
    "env_args": "keyword arguments for the env, which go over those of the run's evaluations",
    "randomize": "domain randomisation function, playground or none [the run's]",
}


def add_config_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="a TOML file of settings, which flags override"
    )


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_policy_flags(parser: ArgumentParser) -> None:
    """Add the arguments that name a saved policy: a run folder, and one of its checkpoints."""
    parser.add_argument("dir", metavar="DIR", help="a run folder")
    parser.add_argument(
        "--checkpoint", default="final", metavar="final|best|STEP", help="which policy [final]"
    )


def add_sim_flag(parser: ArgumentParser) -> None:
    about = "play a walking task in C MuJoCo, on the model as its file has it"
    parser.add_argument("--sim", choices=["mujoco"], metavar="mujoco", help=about)


def add_playback_settings(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        add_setting(parser, name, _PLAYBACK_HELP[name])


def given_settings(options: Namespace) -> dict[str, Any]:
    """The flags that are settings, still as text. One that was not given is None."""
    return {name: value for name, value in vars(options).items() if name in SETTINGS}


def playback_settings(stored: Settings, overrides: dict[str, Any]) -> Settings:
    """A run's settings, adapted to play its policy on this machine and perhaps in another env."""
    stored = loader.for_evaluation(stored)
    if "env" in overrides:
        if loader.is_another_env(stored.env, overrides["env"]):
            stored = replace(stored, keep_info=None)  # one episode has no use for it
        backends = sources.backends(overrides["env"]) or ()
        if stored.backend not in backends:
            stored = replace(stored, backend=None)  # the other env uses its own default
    stored = replace(stored, engine="auto")
    changes = loader.over({"env": stored.env, "env_args": stored.env_args}, overrides)
    return sources.locate(replace(stored, **changes))


def trained_on(run: Place, env_steps: int, overrides: dict[str, Any]) -> Origin | None:
    """What a run's policy was trained on, to compare with the env that it is to play in."""
    from headrace.runs import folder, origin

    with folder.using(run):
        recorded = origin.at(run, env_steps, warn=partial(print, file=sys.stderr))
    if recorded and overrides.keys() & {"backend", "env_args", "randomize"}:
        return replace(recorded, trace=None)  # the user has asked for another
    return recorded


@contextlib.contextmanager
def simulating() -> Iterator[None]:
    """Limit JAX to one CPU thread, and send whatever an env prints to stderr."""
    os.environ.update(cpu_only(threads=1) | xla_cache())
    with contextlib.redirect_stdout(sys.stderr), _descriptor_redirected():
        yield


@contextlib.contextmanager
def _descriptor_redirected() -> Iterator[None]:
    """Send to stderr what does not go through `sys.stdout`: the output of C code and children."""
    _flush_stdout()
    stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        yield
    finally:
        _flush_stdout()
        os.dup2(stdout, _STDOUT)
        os.close(stdout)


def _flush_stdout() -> None:
    """Empty Python's buffer, and the C library's."""
    if sys.__stdout__:
        sys.__stdout__.flush()
    ctypes.CDLL(None).fflush(None)


@contextlib.contextmanager
def loading_env(options: Namespace) -> Iterator[None]:
    """Like `simulating`, after telling the user that an env, which may be slow, is loading."""
    if options.is_command:
        print("Loading and tracing the env...", file=sys.stderr)
    with simulating():
        yield


def describe_env(env: str, backend: str | None, engine: str) -> str:
    if backend:
        return f"{env} ({backend} backend, on {engine})"
    return f"{env} (on {engine})"
