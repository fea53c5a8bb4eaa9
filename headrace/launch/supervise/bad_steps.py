"""Saves what led to a run's first step with NaN or huge numbers, for the env's author."""

from concurrent.futures import Future, wait
from typing import Any

import numpy as np
import safetensors.numpy

from headrace.core.clients import succeeded
from headrace.core.messages import BadStep
from headrace.core.roles import ACTOR, LEARNER
from headrace.launch.supervise.membership import Membership
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.runs import folder, store

_LAST_WAIT_SECONDS = 2.0


class FirstBadStep:
    """`names` are those of an episode's arrays."""

    def __init__(self, names: tuple[str, ...], membership: Membership, recorder: Recorder) -> None:
        self._names, self._membership, self._recorder = names, membership, recorder
        self._is_saved = store.exists(recorder.path / folder.BAD_STEP)
        self._asked: list[Future[Any]] = []
        self._asked_at = 0  # bad steps

    def poll(self) -> None:
        learner = self._membership.status(LEARNER)
        count = learner.totals.bad_steps if learner else 0
        if count > self._asked_at and all(reply.done() for reply in self._asked):
            self._take()
            self._asked_at = count
            self._ask()
        self._take()

    @property
    def is_known(self) -> bool:
        return self._asked_at > 0

    def look_once_more(self) -> None:
        """An actor that has given up has reported no count."""
        self._ask()
        wait(self._asked, _LAST_WAIT_SECONDS)
        self._take()

    def _ask(self) -> None:
        actors = [] if self._is_saved else self._membership.joined(ACTOR)
        self._asked = [self._membership.peers.actor(actor).first_bad_step() for actor in actors]

    def _take(self) -> None:
        for reply in self._asked:
            if not self._is_saved and succeeded(reply) and (step := reply.result()):
                self._is_saved = True
                self._recorder.file(folder.BAD_STEP, safetensors.numpy.save(self._arrays(step)))

    def _arrays(self, step: BadStep) -> dict[str, np.ndarray]:
        arrays = {
            **dict(zip(self._names, step.episode, strict=False)),
            **{f"obs/{key}": x for key, x in step.obs.items()},
            "action": step.action,
            "reward": step.reward,
            **{f"next_obs/{key}": x for key, x in step.next_obs.items()},
        }
        return {name: np.array(x, order="C") for name, x in arrays.items()}
