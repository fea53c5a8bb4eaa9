"""Fetches what led to a run's first step with NaN or huge numbers, for the env's author."""

from collections.abc import Iterator
from concurrent.futures import Future, wait

import numpy as np
import safetensors.numpy

from headrace.core.clients import succeeded
from headrace.core.events import FileProduced
from headrace.core.messages import BadStep
from headrace.core.roles import ACTOR
from headrace.launch.supervise.membership import Membership
from headrace.runs import folder, store
from headrace.runs.store import Place

_LAST_WAIT_SECONDS = 2.0


class FirstBadStep:
    """Asks the actors whenever the count of bad steps rises, until one of them has the step.

    `array_names` name the arrays of an episode's state.
    """

    def __init__(self, run: Place, array_names: tuple[str, ...], membership: Membership) -> None:
        self._array_names = array_names
        self._membership = membership
        self._is_saved = store.exists(run / folder.BAD_STEP)
        self._replies: list[Future[BadStep | None]] = []
        self._count_when_asked = 0

    @property
    def has_happened(self) -> bool:
        return self._count_when_asked > 0

    def poll(self) -> Iterator[FileProduced]:
        learner = self._membership.learner
        count = learner.totals.bad_steps if learner else 0
        if count > self._count_when_asked and all(reply.done() for reply in self._replies):
            yield from self._collect()
            self._count_when_asked = count
            self._ask()
        yield from self._collect()

    def ask_and_wait(self) -> Iterator[FileProduced]:
        """One last try. An actor that gave up on its env has a bad step, and reported no count."""
        self._ask()
        wait(self._replies, _LAST_WAIT_SECONDS)
        yield from self._collect()

    def _ask(self) -> None:
        actors = [] if self._is_saved else self._membership.joined(ACTOR)
        self._replies = [self._membership.peers.actor(name).first_bad_step() for name in actors]

    def _collect(self) -> Iterator[FileProduced]:
        for reply in filter(succeeded, self._replies):
            step = reply.result()
            if step and not self._is_saved:
                self._is_saved = True
                yield FileProduced(folder.BAD_STEP, safetensors.numpy.save(self._arrays(step)))

    def _arrays(self, step: BadStep) -> dict[str, np.ndarray]:
        arrays = {
            **dict(zip(self._array_names, step.episode, strict=False)),
            **{f"obs/{key}": value for key, value in step.obs.items()},
            "action": step.action,
            "reward": step.reward,
            **{f"next_obs/{key}": value for key, value in step.next_obs.items()},
        }
        return {name: np.array(value, order="C") for name, value in arrays.items()}
