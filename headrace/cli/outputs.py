"""`report`, `render` and `export`: the commands that turn a run into one file."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from headrace.cli.commands import given, loading_env, simulating, to_play
from headrace.cli.flags import add_command, add_setting
from headrace.config import loader
from headrace.config.kinds import Count, Text
from headrace.core.errors import BadInput
from headrace.system.files import write_atomically


def add_commands(top: Any) -> None:
    about = "write a page of curves, with a verdict"
    page = add_command(top, "report", report, about, "DIR... --out FILE.html")
    page.add_argument("dirs", nargs="+", metavar="DIR", help="run folders, or those of --seeds")
    page.add_argument("--out", required=True, metavar="FILE.html", help="it opens with no network")

    film = add_command(top, "render", render, "show a saved policy", "DIR --out FILE [options]")
    _add_policy_flags(film, "FILE", "a .mp4, a .gif, or a .html for Brax's viewer")
    add_setting(film, "seed", "seed of the episodes' starts [the run's]")
    add_setting(film, "steps", "stop after this many policy decisions [a whole episode]")
    film.add_argument("--width", default="480", metavar="N", help="of a video, in pixels [480]")
    add_setting(film, "env", "another env to play in [the run's]")
    add_setting(film, "randomize", "other domain randomisation [the run's]")

    about = "write a saved policy as ONNX"
    onnx = add_command(top, "export", export, about, "DIR --out FILE.onnx [options]")
    _add_policy_flags(onnx, "FILE.onnx", "it takes raw observations, and gives the env's actions")


def _add_policy_flags(parser: Any, file: str, about: str) -> None:
    parser.add_argument("dir", metavar="DIR", help="a run folder")
    parser.add_argument("--out", required=True, metavar=file, help=about)
    parser.add_argument("--checkpoint", default="final", metavar="final|best|STEP", help="[final]")


def _destination(out: str, *suffixes: str) -> Path:
    """Refuses a file that could not be written, before the work is done."""
    if "://" in loader.parse("out", out, Text("FILE")):
        raise BadInput(f"out: {out} is a URL. Give a local file.")
    path = Path(os.path.expanduser(out))
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"out: {out} must end in {' or '.join(suffixes)}.")
    if os.path.isdir(path):
        raise BadInput(f"out: {out} is a folder. Give a file.")
    nearest = next(place for place in path.absolute().parents if os.path.exists(place))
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


def report(options: Namespace, started: float) -> None:
    from headrace.report import page

    out = _destination(options.out, ".html")
    _write(out, page(options.dirs).encode())


def render(options: Namespace, started: float) -> None:
    from headrace.runs import checkpoints, folder

    out = _destination(options.out, ".mp4", ".gif", ".html")
    width = loader.parse("width", options.width, Count(64, 3840))
    changes = loader.clean(given(options))
    steps = changes.pop("steps", None)
    run = folder.open_run(options.dir)
    policy = checkpoints.load(run, options.checkpoint).policy
    settings = to_play(folder.stored_settings(run), changes)
    with loading_env(options):
        from headrace.tools.render import rollout

        data, remark = rollout.render(settings, policy, out.suffix.lower(), steps, width)
    _write(out, data, remark)


def export(options: Namespace, started: float) -> None:
    from headrace.runs import checkpoints, folder

    out = _destination(options.out, ".onnx")
    run = folder.open_run(options.dir)
    candidate = checkpoints.load(run, options.checkpoint)
    with simulating():
        from headrace.tools import export

        model = export.to_onnx(candidate, folder.stored_settings(run))
        remark = export.check(model, candidate.policy)
    _write(out, model, remark)
