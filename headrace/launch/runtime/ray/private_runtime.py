"""Starts a run's private Ray and its workers, which may be done while the env loads."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from headrace.core.messages import Checkpoint
from headrace.launch.plan import Placement, Plan
from headrace.launch.runtime.ray import private_ray
from headrace.system.job_control import Followers

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.runtime import RayRuntime


class PrivateRuntime:
    """Owns one private Ray at a time, sized for one placement."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._placement: Placement | None = None
        self._daemons: Followers | None = None
        self._unused: RayRuntime | None = None  # started, and not yet taken

    def start(self, placement: Placement) -> None:
        """Start Ray and the workers for `placement`, and end those for any other."""
        if placement == self._placement:
            return
        self.close()
        self._daemons = self._stack.enter_context(private_ray.private(placement))
        self._unused = self._stack.enter_context(closing(_spawn(placement, self._daemons)))
        self._placement = placement

    def start_speculatively(self, plan: Plan, initial_state: Checkpoint | None) -> None:
        """Call `start`, and let the learner compile for a plan that may yet change."""
        self.start(plan.placement)
        assert self._unused is not None
        if not plan.learner_runs_users_code:  # else it needs that code as it is now
            self._unused.begin_learner(plan, initial_state)

    def take(self, placement: Placement) -> "RayRuntime":
        """A runtime whose workers have no role yet. The caller closes it."""
        self.start(placement)
        runtime = self._unused or _spawn(placement, self._daemons)
        self._unused = None
        return runtime

    def close(self) -> None:
        self._placement = None
        self._unused = None
        self._stack.close()


def _spawn(placement: Placement, daemons: Followers | None) -> "RayRuntime":
    from headrace.launch.runtime.ray.runtime import RayRuntime  # this imports Ray

    return RayRuntime(placement, None, placement.actors_last, daemons=daemons)
