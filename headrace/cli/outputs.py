"""`report`, `render` and `export`: the commands that turn a run into one file."""

import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from headrace.cli import shared
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.kinds import Count, Text
from headrace.core.errors import BadInput
from headrace.system.files import write_atomically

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

    about = "export a saved policy to ONNX"
    parser = add_command(commands, "export", export, about, "DIR --out FILE.onnx [options]")
    _add_out_flag(parser, "FILE.onnx", "the model, which maps raw observations to env actions")
    shared.add_policy_flags(parser)


def _add_out_flag(parser: ArgumentParser, placeholder: str, about: str) -> None:
    parser.add_argument("--out", required=True, metavar=placeholder, help=about)


def report(options: Namespace) -> None:
    from headrace.report import page

    out = _writable_path(options.out, ".html")
    _write(out, page(options.dirs).encode())


def render(options: Namespace) -> None:
    from headrace.runs import checkpoints, folder

    out = _writable_path(options.out, ".mp4", ".gif", ".html")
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
            settings, checkpoint.policy, out.suffix.lower(), steps, width, trained_on
        )
    _write(out, data, remark)


def export(options: Namespace) -> None:
    from headrace.runs import checkpoints, folder

    out = _writable_path(options.out, ".onnx")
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


def _writable_path(out: str, *suffixes: str) -> Path:
    """The path of `--out`. One that cannot be written is refused before any work is done."""
    if "://" in loader.parse("out", out, Text("FILE")):
        raise BadInput(f"out: {out} is a URL. Give a local file.")
    path = Path(os.path.expanduser(out))
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"out: {out} must end in {' or '.join(suffixes)}.")
    if os.path.isdir(path):
        raise BadInput(f"out: {out} is a folder. Give a file.")
    nearest = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadInput(f"out: {nearest} is not a folder that you can write to. Choose another.")
    return path


def _write(path: Path, data: bytes, remark: str = "") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise BadInput(f"out: {path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path} ({len(data) / 1000:,.0f} kB). {remark}".rstrip())
