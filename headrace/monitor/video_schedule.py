"""The sink behind `--render-every`: it starts a video when one is due, and passes on the file."""

from collections.abc import Callable
from contextlib import suppress

from headrace.core.events import CheckpointsSaved, Event, FileProduced, Metrics, Sink, VideoRendered
from headrace.monitor.videos import VideoRenderer
from headrace.runs import folder
from headrace.runs.store import Place

LAST_VIDEO_SECONDS = 300.0


class VideoSchedule:
    """A video is of the folder's final checkpoint, which was at `saved_steps` when the run began.

    Each finished video goes to `sink`.
    """

    def __init__(self, path: Place, every: int, saved_steps: int, sink: Sink) -> None:
        self._every = every
        self._sink = sink
        self._renderer = VideoRenderer(path)
        self._saved_steps = saved_steps
        self._rendered_steps = saved_steps

    def handle(self, event: Event) -> None:
        match event:
            case CheckpointsSaved():
                self._saved_steps = event.env_steps
            case Metrics():
                self._collect()
                self._start_if_due()

    def finish(self, seconds: float, while_waiting: Callable[[], None]) -> None:
        """Wait for the video in hand, and then for one that came due with the final checkpoint."""
        for _ in range(2):
            self._collect()
            self._start_if_due()
            self._renderer.wait(seconds, while_waiting)
        self._collect()

    def close(self) -> None:
        self._renderer.close()

    def _collect(self) -> None:
        for env_steps, file in self._renderer.poll():
            with suppress(OSError):
                self._sink(FileProduced(f"{folder.ROLLOUTS}/{file.name}", file.read_bytes()))
            self._sink(VideoRendered(env_steps, file))

    def _start_if_due(self) -> None:
        if self._saved_steps // self._every > self._rendered_steps // self._every:
            self._rendered_steps = self._saved_steps
            self._renderer.start(self._saved_steps)
