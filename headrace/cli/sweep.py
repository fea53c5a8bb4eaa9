"""The `sweep` command."""

from argparse import Namespace
from pathlib import Path

from headrace.cli import shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.kinds import Count, Text
from headrace.envs.sources.base import Extra

_SIZES = {"trials": Count(1, 10_000), "confirm_seeds": Count(0, 100)}


def add_commands(commands: shared.Commands) -> None:
    about = "tune settings: train trials side by side, and confirm the best on fresh seeds"
    parser = add_command(commands, "sweep", sweep, about, "FILE|DIR [options]")
    parser.add_argument(
        "target",
        metavar="FILE|DIR",
        help="a TOML file of settings with a [sweep] table of ranges, or a sweep to go on with",
    )
    parser.add_argument("--trials", metavar="N", help="trials in all [20]")
    parser.add_argument("--confirm-seeds", metavar="N", help="fresh seeds for the best trial [3]")
    parser.add_argument("--parallel", metavar="N", help="trials at once [as many as fit]")
    add_setting(parser, "out", "the sweep's folder; by default a new runs/sweep-NAME-TIME")
    add_setting(parser, "address", "run the trials on this Ray cluster")


def sweep(options: Namespace) -> None:
    flags = {name: value for name, value in vars(options).items() if value is not None}
    sizes = {name: loader.parse(name, flags[name], _SIZES[name]) for name in flags.keys() & _SIZES}
    parallel = None
    if "parallel" in flags:
        parallel = loader.parse("parallel", flags["parallel"], Count(1, 1000))
    target = Path(loader.parse("FILE", options.target, Text("FILE"))).expanduser()
    given = loader.clean(shared.given_settings(options))
    Extra("sweep", "optuna").require("sweep")
    from headrace.tools.sweep.sweep import sweep

    sweep(target, given, sizes, parallel)
