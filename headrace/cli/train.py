"""The `train` and `resume` commands."""

from __future__ import annotations

import argparse
import textwrap
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from headrace.cli.flags import add_command, add_setting, shown_default
from headrace.cli.shared import Commands, add_config_flag, given_settings
from headrace.config import loader
from headrace.config.declaration import Group
from headrace.config.settings import CHANGEABLE, SETTINGS

if TYPE_CHECKING:
    from headrace.launch.prepare.request import RunRequest

_EXPLAINED_GROUPS = (Group.TASK, Group.RUN, Group.PLACEMENT, Group.EXTENDING)
_LISTED_GROUPS = (Group.SAFETY, Group.DATA, Group.AGENT)  # `--help` gives only their defaults
_HELP_COLUMNS = 79
_RESUME_HELP = {
    "algo": "the same algorithm of your own, if it has moved or was a class in a program",
    "policy_network": "the same policy network, likewise",
    "critic_network": "the same critic network, likewise",
    "env": "the same env, if it has moved or was a function",
    "env_args": "keyword arguments for the env, which go over the run's",
    "eval_env_args": "keyword arguments for the evaluations' env, which go over the run's",
}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "train", train, "train a policy", "--env ENV [options]")
    add_config_flag(parser)
    _add_every_setting(parser)

    about = "continue a run from its last checkpoint; settings that are not given stay the same"
    parser = add_command(commands, "resume", resume, about, "DIR [options]")
    parser.add_argument("dir", metavar="DIR", help="a run folder, or a folder made by --seeds")
    for name in CHANGEABLE:
        add_setting(parser, name, _RESUME_HELP.get(name, SETTINGS[name].help))


def _add_every_setting(parser: ArgumentParser) -> None:
    for group in _EXPLAINED_GROUPS:
        section = parser.add_argument_group(group)
        for name in _listed_under(group):
            add_setting(section, name)
    for group in _LISTED_GROUPS:
        for name in _listed_under(group):
            add_setting(parser, name, argparse.SUPPRESS)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n\n".join(map(_defaults_paragraph, _LISTED_GROUPS))


def _listed_under(group: Group) -> list[str]:
    """The settings under a heading of `--help`. Nearly every user needs `algo`, so it moves up."""
    names = [name for name in SETTINGS if SETTINGS[name].group == group and name != "algo"]
    if group == Group.TASK:
        names.append("algo")
    return names


def _defaults_paragraph(group: Group) -> str:
    flags = [f"--{name.replace('_', '-')}={shown_default(name)}" for name in _listed_under(group)]
    lines = textwrap.fill(
        "  ".join(flags),
        _HELP_COLUMNS,
        initial_indent="  ",
        subsequent_indent="  ",
        break_on_hyphens=False,
    )
    return f"{group}, with defaults (see docs/settings.md):\n{lines}"


def train(options: Namespace) -> None:
    overrides = loader.gather(given_settings(options), options.config)
    from headrace.launch.prepare.request import RunRequest

    _launch(RunRequest(overrides), options)


def resume(options: Namespace) -> None:
    from headrace.launch.prepare.resume import request_for

    _launch(request_for(options.dir, given_settings(options)), options)


def _launch(request: RunRequest, options: Namespace) -> None:
    from headrace.launch import multi_seed, run

    if request.has_seeds:
        command_started = options.started if options.is_command else None
        multi_seed.train(request, None, command_started)
    else:
        run.train(request, options.started, is_command=options.is_command)
