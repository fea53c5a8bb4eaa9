"""What a run gives beside its record: W&B, rollouts, a report, and a program's callback."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.monitor.display import Display
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.monitor.rollouts import Rollouts
from headrace.monitor.wandb_log import WandbLog
from headrace.runs import folder, store
from headrace.runs.logs import Line
from headrace.runs.store import Place

Progress = Callable[[Line], object]

_LAST_ROLLOUT_SECONDS = 300.0
_OUR_PAGE = b'<meta name="generator" content="Headrace">'


def write_report(path: Place, warn: Callable[[str], None]) -> None:
    """For a run or a folder of seeds. A page of the user's own by that name is left alone."""
    from headrace import report

    try:
        with suppress(FileNotFoundError):
            if _OUR_PAGE not in store.read(path / folder.REPORT)[:1000]:
                return
        store.write(path / folder.REPORT, report.page([path]).encode())
    except (OSError, BadInput) as error:
        warn(f"{folder.REPORT} could not be written: {error}")


class Extras:
    """None of them can cost the run, but the callback, whose error stops and saves it."""

    def __init__(
        self, settings: Settings, recorder: Recorder, display: Display, progress: Progress | None
    ) -> None:
        self._recorder, self._display, self._every = recorder, display, settings.render_every
        self._wandb: WandbLog | None = None
        if settings.wandb:
            run_id = recorder.summary().get("wandb_id") or secrets.token_hex(8)
            recorder.note(wandb_id=run_id)
            overrides = loader.as_choices(settings)
            self._wandb = WandbLog(
                settings.wandb, run_id, recorder.path.name, overrides, recorder.local
            )
            recorder.listeners.append(self._wandb.record)
        self._rollouts = Rollouts(recorder.path, display.warn)
        self._rendered = (recorder.checkpoints.final or {}).get("env_steps", 0)
        if self._every:
            recorder.listeners.append(lambda line: self._render())
        if progress:
            recorder.listeners.append(progress)

    def _render(self, is_last: bool = False) -> None:
        for env_steps, file in self._rollouts.poll():
            with suppress(OSError):
                self._recorder.file(f"{folder.ROLLOUTS}/{file.name}", file.read_bytes())
            if self._wandb:
                self._wandb.rollout(env_steps, file)
        steps, every = (self._recorder.checkpoints.final or {}).get("env_steps", 0), self._every
        if every and not is_last and steps // every > self._rendered // every:
            self._rendered = steps
            self._rollouts.start(steps)

    def finish_rollouts(self, waiting: Callable[[], None]) -> None:
        """For a run that is done: its last one may have come due with its final checkpoint."""
        for _ in range(2 if self._every else 0):
            self._render()
            self._display.phase("extras", "rendering the last rollout")
            self._rollouts.wait(_LAST_ROLLOUT_SECONDS, waiting)
        self._display.phase("extras", None)
        self._render(is_last=True)

    def close(self, summary: dict[str, Any] | None = None) -> None:
        self._rollouts.close()
        if self._wandb and (problem := self._wandb.close(summary)):
            self._display.warn(problem)
        self._wandb = None
