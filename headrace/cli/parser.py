"""Puts all the commands into one parser."""

import argparse
from collections.abc import Sequence

from headrace.cli import bench, checks, evaluate, outputs, sweep, train
from headrace.cli.flags import Parser
from headrace.core.errors import BadInput, suggestion


def build_parser() -> argparse.ArgumentParser:
    root = Parser(prog="headrace", description="Fast reinforcement learning on Brax.")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (train, sweep, evaluate, outputs, checks, bench):
        module.add_commands(commands)
    return root


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line. The result's `command` is the function that runs it."""
    options, unknown = build_parser().parse_known_args(arguments)
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = suggestion(flag, options.parser._option_string_actions)
        if not hint:
            hint = f" See `{options.parser.prog} --help`."
        raise BadInput(f"{flag} is not known.{hint}")
    return options
