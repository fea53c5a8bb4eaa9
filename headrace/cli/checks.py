"""`check`, `envs` and `doctor`: the commands that say what can be trained, and where."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict

from headrace.cli import output_file, shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.declaration import Group
from headrace.config.settings import SETTINGS, Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.system.machine import local as local_machine


def add_commands(commands: shared.Commands) -> None:
    about = "check whether an env, an algorithm or a network will train, and on which engine"
    parser = add_command(commands, "check", check, about, "--env ENV [options]")
    shared.add_config_flag(parser)
    names = [name for name in SETTINGS if SETTINGS[name].group in (Group.TASK, Group.EXTENDING)]
    for name in (*names, "algo", "engine", "replay_capacity"):
        add_setting(parser, name)
    about = "first draw a walking task's standing pose, with its feet marked"
    parser.add_argument("--draw", metavar="FILE.png", help=about)
    shared.add_json_flag(parser)

    add_command(commands, "envs", envs, "list the built-in envs", "")

    about = "check the setup of this machine or a cluster, and suggest fixes"
    parser = add_command(commands, "doctor", doctor, about, "[options]")
    add_setting(parser, "address", "also check this Ray cluster; run it on one of the nodes")
    shared.add_json_flag(parser)


def check(options: Namespace) -> None:
    overrides = loader.gather(shared.given_settings(options), options.config)
    asked = sources.locate(Settings(**overrides))
    overrides["env"] = asked.env  # the name that its preset goes by
    picture = output_file.writable_path("draw", options.draw, ".png") if options.draw else None
    # The machine is measured first, since loading the env takes memory and hides the GPU.
    machine = local_machine(asked.wants_gpu)
    with shared.loading_env(options):
        if picture:
            from headrace.tools.render.stance import draw_stance

            print(output_file.write("draw", picture, draw_stance(asked)))
        from headrace.launch import agent_code
        from headrace.tools import check

        overrides = agent_code.located(overrides)
        settings = sources.locate(loader.with_preset(overrides))
        result = check.check(settings, overrides=overrides, machine=machine)
    print(json.dumps(asdict(result)) if options.json else "\n".join(check.in_words(result)))
    if result.problems:
        raise BadInput(f"env: it will not train: {'; '.join(result.problems)}.")


def envs(options: Namespace) -> None:
    from headrace.tools import catalogue

    with shared.simulating():
        lines = list(catalogue.lines())
    print("\n".join(lines))


def doctor(options: Namespace) -> None:
    from headrace.tools.doctor import examine, in_words

    with redirect_stdout(sys.stderr):  # Ray prints the cluster's notices
        diagnosis = examine(options.address)
    print(json.dumps(diagnosis.as_json()) if options.json else "\n".join(in_words(diagnosis)))
    if count := len(diagnosis.problems):
        noun = "problem" if count == 1 else "problems"
        raise BadInput(f"doctor found {count} {noun}.")
