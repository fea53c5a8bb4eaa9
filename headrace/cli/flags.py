"""Helpers for declaring commands and flags. A setting's flag is made from its `Setting`."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from headrace.config import loader
from headrace.config.formatting import short
from headrace.config.kinds import Keywords, Switch
from headrace.config.settings import SETTINGS, Settings
from headrace.core.errors import BadInput


class Parser(argparse.ArgumentParser):
    """A parser that raises `BadInput` with one line, and takes no abbreviated flags.

    An abbreviation would stop working when a new flag made it ambiguous.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -2e2 is a value

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


class _JoinWithCommas(argparse.Action):
    """Makes `--flag a=1 b=2` and `--flag a=1 --flag b=2` mean `--flag a=1,b=2`."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        words = [getattr(namespace, self.dest), *values]
        setattr(namespace, self.dest, ",".join(word for word in words if word))


def shown_default(name: str) -> str:
    """A setting's default as the help shows it, or "" if it has none.

    It is that of the general CPU preset, for the first algorithm that reads the setting.
    """
    setting = SETTINGS[name]
    algo = setting.only_for[0] if setting.only_for else Settings.algo
    value = loader.preset(algo).get(name, setting.default)
    if value is None or value is False:
        return ""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, int) and value >= 10_000 and value % 1000 == 0:
        return short(value)
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def _full_help(name: str) -> str:
    """A setting's help text, with the algorithms that it is limited to and its default."""
    setting = SETTINGS[name]
    text = setting.help
    if setting.only_for:
        text += f" ({', '.join(setting.only_for)})"
    if default := shown_default(name):
        text += f" [{default}]"
    return text


def add_setting(group: argparse._ActionsContainer, name: str, about: str | None = None) -> None:
    """Adds a setting's flag to a parser or an argument group. `about` replaces its help text."""
    flag = "--" + name.replace("_", "-")
    kind = SETTINGS[name].kind
    if about is None:
        about = _full_help(name)
    if isinstance(kind, Switch):
        group.add_argument(flag, help=about, action=argparse.BooleanOptionalAction)
    elif isinstance(kind, Keywords):
        group.add_argument(
            flag, help=about, metavar=kind.placeholder, nargs="+", action=_JoinWithCommas
        )
    else:
        group.add_argument(flag, help=about, metavar=kind.placeholder)


def add_command(
    subparsers: "argparse._SubParsersAction[Any]",
    name: str,
    command: Callable[..., None],
    about: str,
    usage: str,
) -> argparse.ArgumentParser:
    """Adds a subcommand, whose parsed options carry its `command` function and its `parser`."""
    parser = subparsers.add_parser(name, help=about, description=about, usage=f"%(prog)s {usage}")
    parser.set_defaults(command=command, parser=parser)
    return parser
