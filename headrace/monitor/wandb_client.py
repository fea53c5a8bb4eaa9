"""The child process's side of `wandb_log`, and the only code that imports W&B's client."""

import contextlib
import netrc
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from headrace.system.child import Parent
from headrace.system.held_folder import HeldFolder

if TYPE_CHECKING:
    from wandb import Run

NO_LOGIN = 3  # an exit status of `check`

_FINISH_SECONDS = 120.0  # for when no driver is left to end this process
_EVAL_METRICS = ("eval_return", "eval_return_std", "eval_episode_length", "eval_bad_episodes")


class RunDescription(NamedTuple):
    """The W&B run to start, or to resume."""

    project: str
    id: str
    name: str
    config: dict[str, Any]
    folder: Path  # W&B makes its own inside


class MetricsMessage(NamedTuple):
    values: dict[str, Any]


class VideoMessage(NamedTuple):
    env_steps: int
    file: Path  # in a folder of its own, which the child removes


class SummaryMessage(NamedTuple):
    values: dict[str, Any]


def check(parent: Parent, project: str | None) -> None:
    """Exit with 0 if W&B could log to `project`. Else exit with `NO_LOGIN`, or print the reason."""
    import wandb

    try:
        settings = wandb.Settings(project=project)
        settings.update_from_system_settings()
        settings.update_from_env_vars(dict(os.environ))
    except (wandb.Error, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
    if settings.mode in ("offline", "dryrun", "disabled"):
        return
    # `wandb.login` would rewrite the user's settings, and may ask the server.
    if not (settings.api_key or settings.identity_token_file or _in_netrc(settings.base_url)):
        sys.exit(NO_LOGIN)


def _in_netrc(url: str) -> bool:
    files = [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]
    for file in files:
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if netrc.netrc(os.path.expanduser(file)).authenticators(urlsplit(url).netloc):
                return True
    return False


def serve(parent: Parent, description: RunDescription) -> None:
    """Log the parent's messages until it hangs up or dies, and then finish the W&B run."""
    folder = HeldFolder(description.folder)  # it may be renamed, and the parent may end first
    run = _start_run(description._replace(folder=folder.path))
    status = "killed"
    for message in parent.messages():
        match message:
            case MetricsMessage():
                run.log(message.values)
            case VideoMessage():
                _log_video(run, message)
            case SummaryMessage():
                run.summary.update(message.values)
                status = message.values.get("status", "done")
    deadline = threading.Timer(_FINISH_SECONDS, os.killpg, [0, signal.SIGKILL])
    deadline.daemon = True
    deadline.start()
    run.finish(exit_code=0 if status == "done" else 1)


def _start_run(description: RunDescription) -> "Run":
    import wandb

    run = wandb.init(
        project=description.project,
        id=description.id,
        name=description.name,
        dir=str(description.folder),
        resume="allow",
        settings=wandb.Settings(console="off", silent=True, disable_git=True, save_code=False),
    )
    run.config.update(description.config, allow_val_change=True)  # a resume may raise the limits
    # W&B drops a step below one it has seen, and a resume repeats steps, so ours are a metric.
    run.define_metric("*", step_metric="env_steps")
    for name in _EVAL_METRICS:
        run.define_metric(name, step_metric="eval_env_steps")
    return run


def _log_video(run: "Run", video: VideoMessage) -> None:
    import wandb

    file = video.file
    row: dict[str, Any] = {"env_steps": video.env_steps}
    if file.suffix == ".html":
        row["rollout_viewer"] = wandb.Html(file.read_text("utf-8"), inject=False)
    else:
        row["rollout"] = wandb.Video(str(file), format="gif" if file.suffix == ".gif" else "mp4")
    run.log(row)
    shutil.rmtree(file.parent)
