"""The sink that puts a run's events into words."""

import logging

from headrace.config.formatting import short
from headrace.core.events import (
    NOT_FINITE_PREFIX,
    ActorsScaled,
    Awaited,
    CheckpointsSaved,
    EngineAccepted,
    EngineRejected,
    Event,
    Metrics,
    MetricsLine,
    Progressed,
    ReplayFileDamaged,
    ReplayManifestDamaged,
    RoleJoined,
    RoleLost,
    SaveFailed,
    SaveKind,
    SaveOverdue,
    SaveSucceeded,
    ShardRestored,
    Stopping,
    TrainingBegan,
    Waiting,
    WriteFailed,
)
from headrace.core.roles import LEARNER
from headrace.monitor.display import Display, labelled
from headrace.runs import folder, records

logger = logging.getLogger(__name__)

_WAITS = {
    Awaited.RAY: "starting Ray",
    Awaited.LEARNER_COMPILE: "compiling the learner",
    Awaited.REPLAY_LOAD: "loading replay",
    Awaited.ACTORS: "starting the actors",
    Awaited.WARM_UP: "filling replay",
    Awaited.FINAL_EVALUATION: "evaluating the final policy",
    Awaited.SAVE: "saving",
    Awaited.LAST_VIDEO: "rendering the last video",
}
_SAVED = {SaveKind.CHECKPOINT: "A checkpoint", SaveKind.REPLAY: "Replay"}


class Console:
    """Logs a sentence for each event that a user should know of, and updates the display."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._failing: set[SaveKind | str] = set()  # each is warned of once, until it works again
        self._last_cause = ""

    def handle(self, event: Event) -> None:
        match event:
            case Waiting(on):
                self._display.phase("roles", _WAITS[on] if on else None)
            case Progressed():
                self._display.show_progress(event)
            case Metrics(line) if "eval_return" in line:
                self._display.update_figures({"eval_return": line["eval_return"]})
                _warn_of_bad_episodes(line)
            case Metrics(line):
                self._warn_of_metrics_not_finite(line)
            case CheckpointsSaved():
                self._display.update_figures({"best_eval_return": event.best_return})
            case EngineAccepted():
                if event.was_checked_now:
                    logger.info("The kernels agree with XLA.")
                self._display.phase("env", None)
            case EngineRejected():
                logger.info("Starting again, since the steps so far came from that kernel.")
            case TrainingBegan():
                _describe_devices(event)
            case ActorsScaled(explanation):
                logger.info(labelled("actors", explanation))
            case RoleLost():
                self._describe_loss(event)
            case RoleJoined():
                _describe_arrival(event)
            case ShardRestored(name, rows, lost):
                logger.info(f"{name} is back with {rows:,} rows; {lost:,} rows were lost.")
            case ReplayFileDamaged(file, lost):
                logger.info(f"{file} is damaged; {lost:,} rows were lost.")
            case ReplayManifestDamaged():
                manifest = f"{folder.REPLAY}/{records.MANIFEST}"
                logger.warning(f"{manifest} is missing or damaged, so replay starts empty.")
            case SaveFailed(what, reason):
                problem = f"{_SAVED[what]} could not be saved: {reason}. The last good one stays"
                self._warn_once(what, problem)
            case SaveOverdue(what, reason):
                self._warn_once(what, f"{_SAVED[what]} is not yet saved: {reason}")
            case WriteFailed(name, reason):
                self._warn_once(name, f"{name} could not be written: {reason}")
            case SaveSucceeded(what) if what in self._failing:
                self._failing.remove(what)
                logger.info(f"{_SAVED[what]} has been saved again.")
            case Stopping(KeyboardInterrupt()):
                logger.info("Stopping: saving the learner, then replay. Ctrl-C exits at once.")

    def _describe_loss(self, loss: RoleLost) -> None:
        """A traceback that repeats the last one is cut to its last line."""
        is_repeat = loss.brief_cause == self._last_cause
        self._last_cause = loss.brief_cause
        logger.info(f"{loss.name} was lost: {loss.brief_cause if is_repeat else loss.cause}")

    def _warn_of_metrics_not_finite(self, line: MetricsLine) -> None:
        for key in line:
            if key.startswith(NOT_FINITE_PREFIX):
                name = key.removeprefix(NOT_FINITE_PREFIX)
                problem = f"The env's metric {name} is not always finite. Its mean leaves those"
                self._warn_once(key, f"{problem} values out, {key} counts them")

    def _warn_once(self, subject: SaveKind | str, problem: str) -> None:
        if subject not in self._failing:
            self._failing.add(subject)
            logger.warning(f"{problem}, and training goes on.")


def _warn_of_bad_episodes(line: MetricsLine) -> None:
    if count := line.get("eval_bad_episodes"):
        logger.warning(
            f"{count:,} of the evaluation's episodes gave NaN or huge numbers, so the policy at "
            f"{short(line['eval_env_steps'])} steps cannot be the best or reach a target."
        )


def _describe_arrival(arrival: RoleJoined) -> None:
    name = arrival.name
    where = f" on {arrival.node}" if arrival.node else ""
    if arrival.is_replacement and name == LEARNER:
        logger.info(f"{name} is at work again{where}, from {short(arrival.at.env_steps)} steps")
    elif arrival.is_replacement:
        logger.info(f"{name} is at work{where or ' again'}")
    elif arrival.node:
        logger.debug(f"{name} is at work{where}")


def _describe_devices(start: TrainingBegan) -> None:
    if len(start.devices) > 1:
        logger.info(f"Each batch is split over {len(start.devices)} x {start.devices[0]}.")
    if start.idle_devices:
        count = len(start.devices) + start.idle_devices
        next_multiple = start.batch_size + -start.batch_size % count
        logger.info(
            f"A batch of {start.batch_size:,} does not divide by {count} devices, which leaves "
            f"{start.idle_devices} idle. Try --batch-size {next_multiple}."
        )
