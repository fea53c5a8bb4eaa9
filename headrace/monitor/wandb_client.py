"""The child process's side of `wandb_log`: the only code that imports W&B's client."""

import contextlib
import json
import netrc
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

NO_LOGIN = 3  # an exit status
_FINISH_SECONDS = 120.0  # for when no driver is left to end this process


def check() -> None:
    import wandb

    try:
        settings = wandb.Settings(project=json.load(sys.stdin))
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


def _log_rollout(run: Any, file: Path, env_steps: int) -> None:
    import wandb

    if file.suffix == ".html":
        media: dict[str, Any] = {
            "rollout_viewer": wandb.Html(file.read_text("utf-8"), inject=False)
        }
    else:
        media = {
            "rollout": wandb.Video(str(file), format="gif" if file.suffix == ".gif" else "mp4")
        }
    run.log(media | {"env_steps": env_steps})
    shutil.rmtree(file.parent)


def serve() -> None:
    import wandb

    messages = (json.loads(text) for text in sys.stdin if text.endswith("\n"))
    opening = next(messages)
    quiet = wandb.Settings(console="off", silent=True, disable_git=True, save_code=False)
    run = wandb.init(**opening | {"config": None}, resume="allow", settings=quiet)
    run.config.update(opening["config"], allow_val_change=True)  # a resume may raise the limits
    # W&B drops a step below one it has seen, and a resume repeats steps, so ours are a metric.
    run.define_metric("*", step_metric="env_steps")
    for name in ("eval_return", "eval_return_std", "eval_episode_length"):
        run.define_metric(name, step_metric="eval_env_steps")
    status = "killed"
    for message in messages:
        if "line" in message:
            run.log(message["line"])
        elif "rollout" in message:
            _log_rollout(run, Path(message["rollout"]), message["env_steps"])
        else:
            run.summary.update(message["summary"])
            status = message["summary"].get("status", "done")
    deadline = threading.Timer(_FINISH_SECONDS, os.killpg, [0, signal.SIGKILL])
    deadline.daemon = True
    deadline.start()
    run.finish(exit_code=int(status != "done"))
