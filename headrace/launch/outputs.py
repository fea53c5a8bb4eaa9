"""Wires a run's events to their sinks, and writes its first and last records."""

import logging
import secrets
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from headrace.config import loader
from headrace.core.errors import RunFailed
from headrace.core.events import (
    Awaited,
    CheckpointsSaved,
    Event,
    Moment,
    Resumed,
    RolledBack,
    Sink,
    VideoRendered,
    Waiting,
)
from headrace.launch.prepare import banner
from headrace.launch.prepare.preparation import PreparedRun
from headrace.launch.supervise.checkpoint_writer import (
    OVERDUE_SECONDS,
    RETRY_SECONDS,
    CheckpointWriter,
)
from headrace.monitor import announce
from headrace.monitor.console import Console
from headrace.monitor.display import Display
from headrace.monitor.report_file import write_report
from headrace.monitor.run_log import Listener, RunLog
from headrace.monitor.summary import RunStatus, Summary
from headrace.monitor.video_schedule import LAST_VIDEO_SECONDS, VideoSchedule
from headrace.monitor.wandb_log import WandbLog
from headrace.runs import origin
from headrace.runs.lock import Lock
from headrace.system.signals import Signals

logger = logging.getLogger(__name__)

_WRITE_SECONDS = 60.0
_HURRIED_WRITE_SECONDS = 1.0  # after a signal
_REPORT_SECONDS = 20.0


@dataclass(frozen=True)
class Waits:
    """How long the outputs wait, in seconds."""

    before_retry: float = RETRY_SECONDS
    for_store: float = OVERDUE_SECONDS
    for_last_video: float = LAST_VIDEO_SECONDS


class Outputs:
    """All that a run writes or shows. `emit` hands an event to every sink, in order.

    What it opens stays open on `stack`. `process_number` is higher than that of any earlier
    process of the run. An error of the program's `callback` stops and saves the run.
    """

    def __init__(
        self,
        prepared: PreparedRun,
        lock: Lock,
        process_number: int,
        display: Display,
        signals: Signals,
        callback: Listener | None,
        waits: Waits,
        stack: ExitStack,
    ) -> None:
        settings = prepared.settings
        self._prepared = prepared
        self._lock = lock
        self._shown_path = lock.current_path()
        path = lock.path
        name = self._shown_path.name
        self._display = display
        self._signals = signals
        self._waits = waits
        self.summary = _first_summary(prepared)
        self._log = stack.enter_context(closing(RunLog(path, lock, process_number)))
        display.log_to(self._log.files.say)
        self.writer = CheckpointWriter(
            path,
            lock,
            settings,
            self.summary,
            self._log.files.upload,
            waits.before_retry,
            waits.for_store,
        )
        stack.callback(self.writer.close)
        self._sinks: list[Sink] = [
            self.summary.handle,
            Console(display).handle,
            self.writer.handle,
            self._log.handle,
            self._say_if_moved,
        ]

        self._wandb: WandbLog | None = None
        if settings.wandb:
            self.summary.wandb_id = self.summary.wandb_id or secrets.token_hex(8)
            config = loader.as_overrides(settings)
            self._wandb = WandbLog(settings.wandb, self.summary.wandb_id, name, config, path)
            stack.callback(self._close_wandb, has_ended=False)
            self._log.listeners.append(self._wandb.record)
            self._sinks.append(self._send_video_to_wandb)
        self._videos: VideoSchedule | None = None
        if settings.render_every:
            saved_steps = prepared.resumed.env_steps if prepared.resumed else 0
            self._videos = VideoSchedule(path, settings.render_every, saved_steps, self.emit)
            stack.callback(self._videos.close)
            self._sinks.append(self._videos.handle)
        if callback:
            self._log.listeners.append(callback)
        if prepared.cluster:
            from headrace.launch.runtime.ray.gauges import Gauges

            self._log.listeners.append(Gauges(name, self.summary.restarts).record)

    def emit(self, event: Event) -> None:
        for sink in self._sinks:
            sink(event)

    def begin(self, wall_seconds: float) -> None:
        """Record that the run has begun or been resumed, and say what it will do."""
        prepared = self._prepared
        self.summary.wall_seconds = wall_seconds
        if prepared.stored_run:
            self.writer.resume_from(prepared.resumed)
            self.emit(RolledBack.to(prepared.resumed))
            status = prepared.stored_run.summary.get("status", RunStatus.RUNNING)
            cause = "killed" if status == RunStatus.RUNNING else status
            self.emit(Resumed(cause, Moment(wall_seconds, self.summary.env_steps)))
        assert prepared.env_info.origin is not None
        origin.record(self._lock.path, prepared.env_info.origin, self.summary.env_steps)
        self.writer.flush(_WRITE_SECONDS, self._signals.raise_if_noted)
        self._emit_writer_events()
        versions = prepared.env_info.origin.versions
        logger.debug(", ".join(f"{name} {version}" for name, version in versions.items()))
        for line in banner.lines(prepared, self._shown_path):
            logger.info(line)

    def finish_videos(self) -> None:
        if self._videos:
            self.emit(Waiting(Awaited.LAST_VIDEO))
            self._videos.finish(self._waits.for_last_video, self._signals.raise_if_noted)
            self.emit(Waiting(None))

    def end(self, wall_seconds: float, error: BaseException | None) -> None:
        """Write the last checkpoint, the summary and the report, and say how the run ended.

        Raises `RunFailed` if a run that had no error cannot save its last checkpoint.
        """
        self._display.end_panel()
        has_signal = self._signals.number is not None
        seconds = _HURRIED_WRITE_SECONDS if has_signal else _WRITE_SECONDS
        engine = self._prepared.inspector.engine
        self.summary.engine = engine.name if engine else None
        if not self._flush(seconds) and not self._signals.is_urgent:
            problem = RunFailed(self.writer.save_elsewhere())
            if error is None:
                self.summary.end(problem)
                self._flush(_HURRIED_WRITE_SECONDS)
                raise problem
            logger.warning(problem)
        self.summary.end(error)
        self.summary.wall_seconds = wall_seconds
        path = self._lock.current_path()
        for line in announce.closing(self.summary, path, self.writer.saved is not None):
            logger.info(line)
        self._flush(seconds)
        if not self._signals.is_urgent:
            self.writer.run_after_writes(partial(write_report, path), _REPORT_SECONDS)
            self._close_wandb(has_ended=True)

    def _flush(self, seconds: float) -> bool:
        is_saved = self.writer.flush(seconds)
        self._emit_writer_events()
        return is_saved

    def _emit_writer_events(self) -> None:
        for event in self.writer.events():
            self.emit(event)

    def _say_if_moved(self, event: Event) -> None:
        if not isinstance(event, CheckpointsSaved):
            return
        path = self._lock.current_path()
        if path != self._shown_path:
            self._shown_path = path
            logger.info(f"The run's folder has moved to {path}, and the run goes on there.")

    def _send_video_to_wandb(self, event: Event) -> None:
        if self._wandb and isinstance(event, VideoRendered):
            self._wandb.record_video(event.env_steps, event.file)

    def _close_wandb(self, has_ended: bool) -> None:
        """Only a run that has ended in good order waits for the upload."""
        if self._wandb is None:
            return
        self._wandb.close(self.summary.as_json() if has_ended else None)
        self._wandb = None


def _first_summary(prepared: PreparedRun) -> Summary:
    summary = Summary.continuing(prepared.stored_run.summary) if prepared.stored_run else Summary()
    summary.env = prepared.settings.env
    summary.backend = prepared.env_info.spec.backend
    summary.algo = prepared.settings.algo
    summary.device = prepared.placement.device
    summary.actors = prepared.placement.actors
    summary.shards = prepared.placement.shards
    start = RolledBack.to(prepared.resumed)
    summary.env_steps = start.env_steps
    summary.gradient_steps = start.gradient_steps
    if prepared.resumed is None:  # the run starts from nothing, even if it has a folder
        summary.engine = None
        summary.samples_per_insert = None
        summary.bottleneck = None
        summary.first_update_seconds = None
    return summary
