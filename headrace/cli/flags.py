"""The parts that commands are declared with. The flags of settings come from `Settings`."""

import argparse
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NoReturn

from headrace.config import loader
from headrace.config.kinds import Keywords, Switch, short
from headrace.config.settings import ALGOS, SETTINGS, Settings
from headrace.core.errors import BadInput

FIELDS = {field.name: field for field in fields(Settings)}  # TRANSITIONAL


class Parser(argparse.ArgumentParser):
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
    setting = SETTINGS[name]
    value = loader.preset((setting.only_for or ALGOS)[0]).get(name, setting.default)
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, int) and value >= 10_000 and value % 1000 == 0:
        return short(value)
    if isinstance(value, float):
        return f"{value:g}"
    return "" if value is None or value is False else str(value)


def add_setting(group: Any, name: str, about: str | None = None) -> None:
    kind = loader.KINDS[name]
    if about is None:
        default = shown_default(name)
        about, algos = SETTINGS[name].help, SETTINGS[name].only_for
        about += f" ({', '.join(algos)})" * bool(algos) + f" [{default}]" * bool(default)
    how: dict[str, Any] = {"metavar": kind.placeholder}
    if isinstance(kind, Switch):
        how = {"action": argparse.BooleanOptionalAction}
    elif isinstance(kind, Keywords):
        how |= {"nargs": "+", "action": _Joined}
    group.add_argument(f"--{name.replace('_', '-')}", help=about, **how)


def add_command(
    parent: Any, name: str, command: Callable[..., None], about: str, usage: str
) -> argparse.ArgumentParser:
    parser = parent.add_parser(name, help=about, description=about, usage=f"%(prog)s {usage}")
    parser.set_defaults(command=command, parser=parser)
    return parser
