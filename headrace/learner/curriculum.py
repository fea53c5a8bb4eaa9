"""The run's one curriculum, which the learner advances from all the actors' episodes."""

import threading
from collections.abc import Callable, Mapping

from headrace.core.errors import BadInput, RunFailed
from headrace.core.messages import EpisodeSums
from headrace.policies.curriculum import CurriculumSpec, Stage

Update = Callable[[Stage, Mapping[str, float]], Stage]  # the env's, from a stage and its `stats`


def stats_of(sums: EpisodeSums, env_steps: int, progress: float) -> dict[str, float]:
    """The `stats` that an env's `update_curriculum` is given."""
    return {"env_steps": env_steps, "progress": progress, "episodes": sums.episodes, **sums.means()}


class Curriculum:
    """Gathers the episodes that end, and hands their statistics to the env's update.

    The call thread adds episodes and the step thread takes them, under `_lock`.
    """

    def __init__(self, spec: CurriculumSpec, update: Update) -> None:
        self.spec = spec
        self._update = update
        self._sums = EpisodeSums()  # since the last update
        self._lock = threading.Lock()

    def add(self, sums: EpisodeSums) -> None:
        with self._lock:
            self._sums = self._sums.plus(sums)

    def next_stage(self, stage: Stage, env_steps: int, progress: float) -> Stage:
        """The env's update of `stage`, or `stage` itself if no episode has ended since the last."""
        with self._lock:
            sums = self._sums
            self._sums = EpisodeSums()
        if not sums.episodes:
            return stage
        try:
            return self._update(stage, stats_of(sums, env_steps, progress))
        except BadInput as error:  # a new learner would meet it again
            raise RunFailed(str(error)) from error
