"""The commands and their flags."""

import argparse
import textwrap
from collections.abc import Sequence
from typing import Any

from headrace.cli import commands, doctor, outputs
from headrace.cli.flags import FIELDS, Parser, add_command, add_setting, shown_default
from headrace.config.settings import CHANGEABLE
from headrace.core.errors import BadInput, suggestion

_TUNING = ("safety", "data", "agent")  # their flags are listed, and not explained
_ON_RESUME = {"env": "the same env, if it has moved or was a function"}


def build_parser() -> argparse.ArgumentParser:
    root = Parser(prog="headrace", description="Fast reinforcement learning on Brax.")
    top = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    train = add_command(top, "train", commands.train, "train a policy", "--env ENV [options]")
    train.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags beat it")
    groups: dict[str, Any] = {}
    tuning: dict[str, list[str]] = {}
    for name, field in FIELDS.items():
        title = "task" if name == "algo" else field.metadata["group"]
        if title in _TUNING:
            add_setting(train, name, argparse.SUPPRESS)
            tuning.setdefault(title, []).append(f"--{name.replace('_', '-')}={shown_default(name)}")
        else:
            groups[title] = groups.get(title) or train.add_argument_group(title)
            add_setting(groups[title], name)
    train.formatter_class = argparse.RawDescriptionHelpFormatter
    train.epilog = "\n\n".join(
        f"{title}, with defaults (see docs/settings.md):\n"
        + textwrap.fill(
            "  ".join(flags),
            79,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        for title, flags in tuning.items()
    )

    about = "go on from a run's last checkpoint; what is not given stays as it was"
    resume = add_command(top, "resume", commands.resume, about, "DIR [options]")
    resume.add_argument("dir", metavar="DIR", help="a run folder, or one of seeds")
    for name in CHANGEABLE:
        add_setting(resume, name, _ON_RESUME.get(name, FIELDS[name].metadata["about"]))

    score = add_command(top, "eval", commands.evaluate, "score a saved policy", "DIR [options]")
    score.add_argument("dir", metavar="DIR", help="a run folder")
    score.add_argument("--checkpoint", default="final", metavar="final|best|STEP", help="[final]")
    score.add_argument("--episodes", metavar="N", help="[the run's eval_episodes]")
    add_setting(score, "seed", "seed of the episodes' starts [the run's]")
    add_setting(score, "env", "another env to play in [the run's]")
    add_setting(score, "backend", "other physics to play on [the run's]")
    add_setting(score, "env_args", "other keywords for the env [the run's]")
    add_setting(score, "randomize", "other domain randomisation [the run's]")
    add_setting(score, "engine")

    outputs.add_commands(top)

    about = "say whether an env will train, and on which engine"
    check = add_command(top, "check", commands.check, about, "--env ENV [options]")
    check.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags beat it")
    for name in (
        *(n for n, f in FIELDS.items() if f.metadata["group"] == "task"),
        "algo",
        "engine",
    ):
        add_setting(check, name)
    add_command(top, "envs", commands.envs, "list the envs that are built in", "")
    doctor.add_commands(top)

    bench = top.add_parser("bench", help="measure this machine")
    benches = bench.add_subparsers(title="benchmarks", metavar="WHAT", required=True)
    about = "env steps a second on one core"
    bench_env = add_command(benches, "env", commands.bench_env, about, "--env ENV [options]")
    for name in ("env", "backend", "env_args", "randomize", "engine"):
        add_setting(bench_env, name)
    about = "rows a second into and out of a shard, through Ray"
    bench_replay = add_command(benches, "replay", commands.bench_replay, about, "[--json]")
    about = "samples a second of the learner's device, for batches of 256 to 32,768"
    bench_learner = add_command(benches, "learner", commands.bench_learner, about, "[--json]")

    for parser in (score, check, bench_env, bench_replay, bench_learner):
        parser.add_argument("--json", action="store_true", help="print one JSON object")
    return root


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    options, unknown = build_parser().parse_known_args(arguments)
    if unknown:
        word = unknown[0].partition("=")[0]
        hint = suggestion(word, options.parser._option_string_actions)
        raise BadInput(f"{word} is not known.{hint or f' See `{options.parser.prog} --help`.'}")
    return options
