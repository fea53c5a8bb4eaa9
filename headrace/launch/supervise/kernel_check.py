"""Follows the check of new kernels against XLA, which runs while training begins."""

from collections.abc import Callable, Iterator

from headrace.core.errors import BadInput, RunFailed
from headrace.core.events import EngineAccepted, Event
from headrace.envs.engines.engine import Engine


class KernelCheckFailed(Exception):
    """The kernels in use disagree with XLA."""


class KernelCheck:
    """`poll_verdict` gives the checked engine, or None while the check is running."""

    def __init__(self, engine: Engine, poll_verdict: Callable[[], Engine | None]) -> None:
        self._engine = engine
        self._poll_verdict = poll_verdict
        self.has_passed = False

    def poll(self) -> Iterator[Event]:
        if self.has_passed:
            return
        if not self._engine.trusted:
            try:
                verdict = self._poll_verdict()
            except BadInput as error:  # lanes were forced, and the run has already begun
                raise RunFailed(str(error)) from None
            if verdict is None:
                return
            if verdict.kind is not self._engine.kind:
                raise KernelCheckFailed
        self.has_passed = True
        yield EngineAccepted(self._engine.name, was_checked_now=not self._engine.trusted)
