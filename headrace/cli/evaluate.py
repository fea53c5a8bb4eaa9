"""The `eval` command."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

from headrace.cli import output_file, shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.settings import SETTINGS
from headrace.core.errors import RunFailed
from headrace.policies.curriculum import stage_in_words


def add_commands(commands: shared.Commands) -> None:
    parser = add_command(commands, "eval", evaluate, "evaluate a saved policy", "DIR [options]")
    shared.add_policy_flags(parser)
    parser.add_argument(
        "--episodes", metavar="N", help="episodes to play [the run's eval_episodes]"
    )
    shared.add_playback_settings(parser, "seed", "env", "backend", "env_args", "randomize")
    add_setting(parser, "engine")
    shared.add_sim_flag(parser)
    parser.add_argument("--record", metavar="FILE.npz", help="write every step of every episode")
    shared.add_json_flag(parser)


def evaluate(options: Namespace) -> None:
    from headrace.runs import checkpoints, folder

    overrides = loader.clean(shared.given_settings(options))
    if options.episodes is not None:
        kind = SETTINGS["eval_episodes"].kind
        overrides["eval_episodes"] = loader.parse("episodes", options.episodes, kind)
    record = None
    if options.record is not None:
        record = output_file.writable_path("record", options.record, ".npz")
    run = folder.open_run(options.dir)
    checkpoint = checkpoints.load(run, options.checkpoint)
    settings = shared.playback_settings(folder.stored_settings(run), overrides)
    trained_on = shared.trained_on(run, checkpoint.env_steps, overrides)
    with shared.loading_env(options):
        from headrace.tools.evaluate import evaluate

        result, recording = evaluate(
            settings, checkpoint, trained_on, record is not None, bool(options.sim)
        )
    if record and recording:
        print(output_file.write("record", record, recording), file=sys.stderr)
    if options.json:
        print(json.dumps(asdict(result)))
    if result.eval_return is None:
        raise RunFailed(
            f"all {result.episodes:,} episodes gave NaN or huge numbers, so the policy has no "
            "return. If random actions give them too, `headrace check` names the field."
        )
    if options.json:
        return
    env = shared.describe_env(result.env, result.backend, result.engine)
    print(
        f"{env}: return {result.eval_return:,.1f} +/- {result.eval_return_std:,.1f} "
        f"over {result.episodes - result.eval_bad_episodes} episodes of "
        f"{result.eval_episode_length:,.0f} steps"
    )
    if checkpoint.policy.spec.robot and "mean/velocity_error" in result.stats:
        print(
            f"It was within {result.stats['mean/velocity_error']:.3f} m/s of its commands, and "
            f"fell in {result.stats['terminated']:.1%} of the episodes."
        )
    if result.curriculum:
        print(
            f"The curriculum was at {stage_in_words(result.curriculum)}, the env's "
            "initial_curriculum(). Move that with --env-args."
        )
    if result.eval_bad_episodes:
        print(f"{result.eval_bad_episodes} more gave NaN or huge numbers, and are left out.")
