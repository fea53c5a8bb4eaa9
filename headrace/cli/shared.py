"""What each command does with its flags."""

import contextlib
import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.launch.runtime.xla_cache import xla_cache
from headrace.system.processes import cpu_only, for_learner


def given(options: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in loader.KINDS}


@contextlib.contextmanager
def simulating() -> Iterator[None]:
    """One CPU thread, and whatever an env prints kept off stdout."""
    os.environ.update(cpu_only(threads=1) | xla_cache())
    with contextlib.redirect_stdout(sys.stderr):
        yield


@contextlib.contextmanager
def loading_env(options: Namespace) -> Iterator[None]:
    """`simulating`, for a command whose env may take a while to load."""
    if options.is_command:
        print("Loading and tracing the env...", file=sys.stderr)
    with simulating():
        yield


def to_play(stored: Settings, changes: dict[str, Any]) -> Settings:
    """A run's settings, for playing its policy on this machine and maybe in another env."""
    if "env" in changes and stored.backend not in (sources.backends(changes["env"]) or ()):
        stored = replace(stored, backend=None)  # the other env keeps its own
    return sources.locate(replace(stored, **{"engine": "auto", **changes}))


def _where(result: dict[str, Any]) -> str:
    backend = f"{result['backend']} backend, " if result["backend"] else ""
    return f"{result['env']} ({backend}on {result['engine']})"


def train(options: Namespace, started: float) -> None:
    _train(loader.gather(given(options), options.config), started, options.is_command)


def resume(options: Namespace, started: float) -> None:
    from headrace.launch.prepare.resume import choices

    _train(choices(options.dir, given(options)), started, options.is_command)


def _train(overrides: dict[str, Any], started: float, is_command: bool) -> None:
    from headrace.launch import multi_seed, run

    if "seeds" in overrides:
        multi_seed.train(overrides, commanded=started if is_command else None)
    else:
        run.train(overrides, started, is_command=is_command)


def evaluate(options: Namespace, started: float) -> None:
    from headrace.runs import checkpoints, folder

    changes = loader.clean(given(options))
    if options.episodes is not None:
        kind = loader.KINDS["eval_episodes"]
        changes["eval_episodes"] = loader.parse("episodes", options.episodes, kind)
    run = folder.open_run(options.dir)
    candidate = checkpoints.load(run, options.checkpoint)
    settings = to_play(folder.stored_settings(run), changes)
    with loading_env(options):
        from headrace.tools.evaluate import evaluate

        result = evaluate(settings, candidate)
    text = (
        f"{_where(result)}: return {result['eval_return']:,.1f} "
        f"+/- {result['eval_return_std']:,.1f} over {result['episodes']} episodes "
        f"of {result['eval_episode_length']:,.0f} steps"
    )
    print(json.dumps(result) if options.json else text)


def bench_env(options: Namespace, started: float) -> None:
    settings = sources.locate(loader.resolve(given(options)))
    with loading_env(options):
        from headrace.tools.bench.env import bench_env

        result = bench_env(settings)
    text = f"{_where(result)}: {result['steps_per_second']:,.0f} steps/s on one core"
    print(json.dumps(result) if options.json else text)


def bench_replay(options: Namespace, started: float) -> None:
    from headrace.tools.bench.replay import bench_replay

    result = bench_replay()
    text = (
        "Rows of {row_bytes} B through Ray, to and from one shard\n"
        "inserted {insert_rows_per_second:>12,.0f} a second, in chunks of {chunk_rows:,}\n"
        "sampled  {sample_rows_per_second:>12,.0f} a second, in blocks of {block_rows:,}"
    )
    print(json.dumps(result) if options.json else text.format(**result))


def bench_learner(options: Namespace, started: float) -> None:
    from headrace.launch.prepare import sizing
    from headrace.system import machine

    host = machine.local(wants_gpu=True)
    device = "gpu" if host.has_gpu else "cpu"
    os.environ.update(for_learner(device, sizing.learner_cores(host, device)) | xla_cache())
    from headrace.tools.bench.learner import show

    show(options.json)


def check(options: Namespace, started: float) -> None:
    settings = sources.locate(loader.resolve(given(options), options.config))
    with loading_env(options):
        from headrace.tools import check

        result = check.check(settings)
    print(json.dumps(result) if options.json else "\n".join(check.in_words(result)))
    if result["problems"]:
        raise BadInput(f"env: it will not train: {'; '.join(result['problems'])}.")


def envs(options: Namespace, started: float) -> None:
    from headrace.tools import catalogue

    with simulating():
        lines = list(catalogue.lines())
    print("\n".join(lines))
