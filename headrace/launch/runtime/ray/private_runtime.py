"""A run's private Ray with the processes of its roles, which may start while the env loads."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from headrace.core.messages import Checkpoint
from headrace.launch.plan import Placement, Plan
from headrace.launch.runtime.ray import private_ray

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.runtime import RayRuntime


class PrivateRuntime:
    """Owns one private Ray at a time, sized for one placement."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._placement: Placement | None = None
        self._waiting: RayRuntime | None = None

    def start(self, placement: Placement) -> None:
        """Start Ray and the processes, unless they are there. Those of another placement end."""
        if placement == self._placement:
            return
        self.close()
        self._stack.enter_context(private_ray.private(placement))
        self._waiting = self._stack.enter_context(closing(_spawn(placement)))
        self._placement = placement

    def start_on_forecast(self, plan: Plan, initial_state: Checkpoint | None) -> None:
        """`start`, and let the learner compile for a plan that may yet change."""
        self.start(plan.placement)
        assert self._waiting is not None
        self._waiting.begin_learner(plan, initial_state)

    def take(self, placement: Placement) -> "RayRuntime":
        """Processes that have no role yet, for the caller to close."""
        self.start(placement)
        runtime = self._waiting or _spawn(placement)
        self._waiting = None
        return runtime

    def close(self) -> None:
        self._placement = None
        self._waiting = None
        self._stack.close()


def _spawn(placement: Placement) -> "RayRuntime":
    from headrace.launch.runtime.ray.runtime import RayRuntime

    return RayRuntime(placement, None, placement.actors_last)
