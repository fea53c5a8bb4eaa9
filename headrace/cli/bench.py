"""The `bench` commands, which measure an env, replay and the learner on this machine."""

import json
import os
from argparse import Namespace
from dataclasses import asdict

from headrace.cli import shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.launch.runtime.xla_cache import xla_cache
from headrace.system.processes import for_learner


def add_commands(commands: shared.Commands) -> None:
    bench = commands.add_parser("bench", help="measure throughput on this machine")
    benchmarks = bench.add_subparsers(title="benchmarks", metavar="WHAT", required=True)

    about = "env steps per second on one core"
    parser = add_command(benchmarks, "env", bench_env, about, "--env ENV [options]")
    for name in ("env", "backend", "env_args", "randomize", "engine"):
        add_setting(parser, name)
    shared.add_json_flag(parser)

    about = "rows per second into and out of a replay shard, through Ray"
    parser = add_command(benchmarks, "replay", bench_replay, about, "[--json]")
    shared.add_json_flag(parser)

    about = "samples per second on the learner's device, for batch sizes of 256 to 32,768"
    parser = add_command(benchmarks, "learner", bench_learner, about, "[--json]")
    shared.add_json_flag(parser)


def bench_env(options: Namespace) -> None:
    settings = sources.locate(loader.resolve(shared.given_settings(options)))
    with shared.loading_env(options):
        from headrace.tools.bench.env import bench_env

        result = bench_env(settings)
    if options.json:
        print(json.dumps(asdict(result)))
        return
    env = shared.describe_env(result.env, result.backend, result.engine)
    print(f"{env}: {result.steps_per_second:,.0f} steps/s on one core")


def bench_replay(options: Namespace) -> None:
    from headrace.tools.bench.replay import bench_replay

    result = asdict(bench_replay())
    text = (
        "Rows of {row_bytes} B through Ray, to and from one shard\n"
        "inserted {insert_rows_per_second:>12,.0f} a second, in chunks of {chunk_rows:,}\n"
        "sampled  {sample_rows_per_second:>12,.0f} a second, in blocks of {block_rows:,}"
    )
    print(json.dumps(result) if options.json else text.format(**result))


def bench_learner(options: Namespace) -> None:
    from headrace.launch.prepare.resources import sizing
    from headrace.launch.runtime import fusion
    from headrace.system import machine

    local = machine.local(wants_gpu=True)
    device = "gpu" if local.has_gpu else "cpu"
    threads = sizing.xla_threads(Settings(), local, device)
    os.environ.update(for_learner(device, threads) | xla_cache())
    from headrace.tools.bench import learner  # only now, since JAX reads those variables

    runner = fusion.mlp_runner(learner.preset(device), device, sizing.fused_threads(local))
    learner.show(options.json, runner=runner)
