"""The commands and their flags. Those of settings come from `Settings`."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from headrace.cli import commands
from headrace.core import config
from headrace.core.errors import BadInput, suggestion
from headrace.core.kinds import Keywords, Switch, short
from headrace.core.settings import ALGOS, Settings

_FIELDS = {field.name: field for field in fields(Settings)}


class _Parser(argparse.ArgumentParser):
    """No abbreviations, since a new flag would break them; and one line for an error."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -2e2 is a value

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


class _Joined(argparse.Action):
    """`--flag a=1 b=2` and `--flag a=1 --flag b=2` mean `--flag a=1,b=2`."""

    def __call__(self, parser: Any, options: Any, words: Any, flag: Any = None) -> None:
        setattr(options, self.dest, ",".join(filter(None, [getattr(options, self.dest), *words])))


def shown_default(name: str) -> str:
    """With the CPU preset of the first algorithm that reads it, for an env that has none."""
    value = config.preset(_FIELDS[name].metadata["algos"][0]).get(name, _FIELDS[name].default)
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, int) and value >= 10_000 and value % 1000 == 0:
        return short(value)
    if isinstance(value, float):
        return f"{value:g}"
    return "" if value is None or value is False else str(value)


def _add_setting(group: Any, name: str, about: str | None = None) -> None:
    kind = config.KINDS[name]
    if about is None:
        default = shown_default(name)
        about, algos = (_FIELDS[name].metadata[key] for key in ("about", "algos"))
        about += f" ({', '.join(algos)})" * (algos != ALGOS) + f" [{default}]" * bool(default)
    how: dict[str, Any] = {"metavar": kind.placeholder}
    if isinstance(kind, Switch):
        how = {"action": argparse.BooleanOptionalAction}
    elif isinstance(kind, Keywords):
        how |= {"nargs": "+", "action": _Joined}
    group.add_argument(f"--{name.replace('_', '-')}", help=about, **how)


def _add_command(
    parent: Any, name: str, command: Callable[..., None], about: str, usage: str
) -> argparse.ArgumentParser:
    parser = parent.add_parser(name, help=about, description=about, usage=f"%(prog)s {usage}")
    parser.set_defaults(command=command, parser=parser)
    return parser


def _build() -> argparse.ArgumentParser:
    root = _Parser(prog="headrace", description="Fast reinforcement learning on Brax.")
    top = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    train = _add_command(top, "train", commands.train, "train a policy", "--env ENV [options]")
    train.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags beat it")
    groups: dict[str, Any] = {}
    for name, field in _FIELDS.items():
        title = field.metadata["group"]
        if title not in groups:
            groups[title] = train.add_argument_group(title)
        _add_setting(groups[title], name)

    score = _add_command(top, "eval", commands.evaluate, "score a saved policy", "DIR [options]")
    score.add_argument("dir", metavar="DIR", help="a run folder")
    score.add_argument("--checkpoint", default="final", metavar="final|best|STEP", help="[final]")
    score.add_argument("--episodes", metavar="N", help="[the run's eval_episodes]")
    _add_setting(score, "seed", "seed of the episodes' starts [the run's]")
    _add_setting(score, "env", "another env to play in [the run's]")
    _add_setting(score, "backend", "other physics to play on [the run's]")
    _add_setting(score, "env_args", "other keywords for the env [the run's]")
    _add_setting(score, "randomize", "other domain randomisation [the run's]")
    _add_setting(score, "engine")

    about = "say whether an env will train, and on which engine"
    check = _add_command(top, "check", commands.check, about, "--env ENV [options]")
    check.add_argument("--config", metavar="FILE", help="a TOML file of settings; flags beat it")
    for name in (
        *(n for n, f in _FIELDS.items() if f.metadata["group"] == "task"),
        "algo",
        "engine",
    ):
        _add_setting(check, name)
    _add_command(top, "envs", commands.envs, "list the envs that are built in", "")

    bench = top.add_parser("bench", help="measure this machine")
    benches = bench.add_subparsers(title="benchmarks", metavar="WHAT", required=True)
    about = "env steps a second on one core"
    bench_env = _add_command(benches, "env", commands.bench_env, about, "--env ENV [options]")
    for name in ("env", "backend", "env_args", "randomize", "engine"):
        _add_setting(bench_env, name)

    for parser in (score, check, bench_env):
        parser.add_argument("--json", action="store_true", help="print one JSON object")
    return root


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    options, unknown = _build().parse_known_args(arguments)
    if unknown:
        word = unknown[0].partition("=")[0]
        hint = suggestion(word, options.parser._option_string_actions)
        raise BadInput(f"{word} is not known.{hint or f' See `{options.parser.prog} --help`.'}")
    return options
