"""`report`, `render` and `export`: the commands that turn a run into one file."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from headrace.cli import output_file, shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.kinds import Count

_VIDEO_WIDTHS = Count(64, 3840)


def add_commands(commands: shared.Commands) -> None:
    about = "write an HTML page of learning curves, with a verdict"
    parser = add_command(commands, "report", report, about, "DIR... --out FILE.html")
    parser.add_argument(
        "dirs", nargs="+", metavar="DIR", help="run folders, or folders made by --seeds"
    )
    _add_out_flag(parser, "FILE.html", "the page, which opens without a network")

    about = "record an episode of a saved policy"
    parser = add_command(commands, "render", render, about, "DIR --out FILE [options]")
    _add_out_flag(parser, "FILE", "a .mp4, a .gif, or a .html for Brax's viewer")
    shared.add_policy_flags(parser)
    add_setting(parser, "steps", "stop after this many policy decisions [a whole episode]")
    parser.add_argument("--width", default="480", metavar="N", help="video width in pixels [480]")
    shared.add_playback_settings(parser, "seed", "env", "env_args", "randomize")
    shared.add_sim_flag(parser)

    about = "export a saved policy to ONNX"
    parser = add_command(commands, "export", export, about, "DIR --out FILE.onnx [options]")
    _add_out_flag(parser, "FILE.onnx", "the model, which maps raw observations to env actions")
    shared.add_policy_flags(parser)


def _add_out_flag(parser: ArgumentParser, placeholder: str, about: str) -> None:
    parser.add_argument("--out", required=True, metavar=placeholder, help=about)


def report(options: Namespace) -> None:
    from headrace.report import page

    out = output_file.writable_path("out", options.out, ".html")
    _write(out, page(options.dirs).encode())


def render(options: Namespace) -> None:
    from headrace.runs import checkpoints, folder

    out = output_file.writable_path("out", options.out, ".mp4", ".gif", ".html")
    width = loader.parse("width", options.width, _VIDEO_WIDTHS)
    overrides = loader.clean(shared.given_settings(options))
    steps = overrides.pop("steps", None)
    run = folder.open_run(options.dir)
    checkpoint = checkpoints.load(run, options.checkpoint)
    settings = shared.playback_settings(folder.stored_settings(run), overrides)
    trained_on = shared.trained_on(run, checkpoint.env_steps, overrides)
    with shared.loading_env(options):
        from headrace.tools.render import recording

        data, remark = recording.render(
            settings,
            checkpoint.policy,
            out.suffix.lower(),
            steps,
            width,
            trained_on,
            bool(options.sim),
        )
    _write(out, data, remark)


def export(options: Namespace) -> None:
    from headrace.runs import checkpoints, folder

    out = output_file.writable_path("out", options.out, ".onnx")
    run = folder.open_run(options.dir)
    checkpoint = checkpoints.load(run, options.checkpoint)
    settings = folder.stored_settings(run)
    trained_on = shared.trained_on(run, checkpoint.env_steps, {})
    if trained_on and trained_on.env_args is not None:  # a later resume may have changed them
        settings = replace(settings, env_args=trained_on.env_args)
    with shared.simulating():
        from headrace.tools import export

        model = export.to_onnx(checkpoint, settings)
        remark = export.check(model, checkpoint.policy)
    _write(out, model, remark)
    for note in export.notes(checkpoint.policy):
        print(note)


def _write(path: Path, data: bytes, remark: str = "") -> None:
    written = output_file.write("out", path, data)
    print(f"{written} {remark}".rstrip())
