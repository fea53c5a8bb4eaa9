"""The driver's view of the env while it loads, and of its kernels while they are built."""

import math
import time
from dataclasses import dataclass

from headrace.config.settings import Settings
from headrace.envs.engines.engine import Engine
from headrace.launch import deadlines
from headrace.launch.plan import EnvInfo, Finding
from headrace.launch.prepare import inspection_cache, inspection_process
from headrace.monitor.display import Display
from headrace.system.signals import Signals

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 5.0  # off a terminal, a build that takes longer prints its phases


@dataclass(frozen=True)
class Inspection:
    """A finished inspection of an env, which other runs of the same command can use."""

    settings: Settings  # those that it was made with
    env_info: EnvInfo
    engine: Engine  # it has passed its check


class Inspector:
    """Loads the env, builds its kernels and checks them, while the driver does other things.

    Three results arrive in order: the `EnvInfo`, the engine, and, if that engine is not yet
    trusted, the verdict of its check against XLA. Only the driver's main thread uses this.
    """

    def __init__(
        self, settings: Settings, shared: Inspection | None, signals: Signals, display: Display
    ) -> None:
        self.settings = settings
        self.engine: Engine | None = None  # the latest that has arrived
        self._env_info: EnvInfo | None = None
        self._signals = signals
        self._display = display
        self._phase = "starting the env's process"
        self._polls_in_phase = 0
        self._source = self._open_source(shared)
        if self.has_child_process:
            display.phase("env", self._phase)

    def _open_source(
        self, shared: Inspection | None
    ) -> inspection_process.Preflight | inspection_process.InlinePreflight:
        if shared and inspection_cache.shaping(shared.settings) == inspection_cache.shaping(
            self.settings
        ):
            return inspection_process.InlinePreflight(iter([shared.env_info, shared.engine]))
        return inspection_process.begin(self.settings, self._enter_phase)

    @property
    def has_child_process(self) -> bool:
        """False if the results were known already, or the env loads in this process."""
        return isinstance(self._source, inspection_process.Preflight)

    def wait_for_env_info(self) -> EnvInfo:
        if self._env_info is None:
            result = self._wait()
            assert isinstance(result, EnvInfo)
            self._env_info = result
        return self._env_info

    def wait_for_engine(self) -> Engine:
        """The engine to run on. It is returned once it is built, which may be before its check."""
        self.wait_for_env_info()
        return self.engine or self._take_engine(self._wait(_QUIET_SECONDS))

    def poll_verdict(self) -> Engine | None:
        """The trusted engine, or None while the check goes on. Call it after `wait_for_engine`.

        If the kernels failed their check, the result is another engine than the first. If lanes
        were forced, it raises `BadInput` instead. In one process, the call itself makes the check.
        """
        assert self.engine is not None
        if self.engine.trusted:
            return self.engine
        result = self._source.poll(0)
        return None if result is None else self._take_engine(result)

    def wait_for_inspection(self) -> Inspection | None:
        """Waits for checked kernels. None for other engines, whose roles each load the env."""
        engine = self.wait_for_engine()
        if not engine.trusted:
            engine = self._take_engine(self._wait(_QUIET_SECONDS))
        if engine.build is None:
            return None
        return Inspection(self.settings, self.wait_for_env_info(), engine)

    def close(self) -> None:
        self._source.close()

    def _take_engine(self, result: Finding) -> Engine:
        assert isinstance(result, Engine)
        self.engine = result
        return result

    def _enter_phase(self, phase: str) -> None:
        self._phase = phase
        self._polls_in_phase = 0
        self._display.phase("env", phase)

    def _wait(self, quiet_seconds: float = math.inf) -> Finding:
        """The next result. The limit is counted in polls, so a suspended process is not stuck."""
        limit = deadlines.outside_training(self.settings)
        announce_at = time.monotonic() + quiet_seconds
        self._polls_in_phase = 0
        while (result := self._source.poll(_POLL_SECONDS)) is None:
            self._signals.raise_if_noted()
            self._polls_in_phase += 1
            if self._polls_in_phase * _POLL_SECONDS > limit:
                raise deadlines.stalled(limit, f"{self._phase} is stuck")
            if time.monotonic() > announce_at:
                self._display.announce_phases(present="env")
        return result
