"""The driver's view of the env while it loads, and of its kernels while they are built."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from headrace.config.settings import Settings
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.launch import deadlines
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.inspecting import inspection_cache
from headrace.launch.prepare.inspecting.inspection_cache import Inspection, inspected_settings
from headrace.launch.prepare.inspecting.inspection_process import InspectionProcess
from headrace.monitor.display import Display
from headrace.system.signals import Signals

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 5.0  # off a terminal, a build that takes longer prints its phases


class _InlineResults:
    """Stands in for an `InspectionProcess`, with results that are known or are computed here."""

    def __init__(self, results: Iterator[EnvInfo | Engine]) -> None:
        self._results = results

    def poll(self, timeout: float) -> EnvInfo | Engine | None:
        return next(self._results)

    def close(self) -> None:
        pass


class Inspector:
    """Loads the env, builds its kernels and checks them, while the driver does other things.

    Three results arrive in order: the `EnvInfo`, the engine, and, if that engine is not yet
    trusted, the verdict of its check against XLA. If `shared` or the cache has them for these
    settings, no env is loaded. Only the driver's main thread uses this.
    """

    def __init__(
        self,
        settings: Settings,
        shared: Inspection | None,
        signals: Signals,
        display: Display,
        for_gymnasium: Settings | None = None,
    ) -> None:
        """`for_gymnasium` is as in `inspect_env`."""
        self.engine: Engine | None = None  # the latest that has arrived
        self._env_info: EnvInfo | None = None
        self._settings = settings
        self._for_gymnasium = for_gymnasium
        self._signals = signals
        self._display = display
        self._phase = ""
        self._polls_in_phase = 0
        self._cache_file: Path | None = None  # set if the finished inspection is to be saved
        self._source = self._open_source(shared)

    @property
    def has_child_process(self) -> bool:
        """False if the results were known already, or the env loads in this process."""
        return isinstance(self._source, InspectionProcess)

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
        return self._finished(engine) if engine.kind is EngineKind.LANES else None

    def close(self) -> None:
        self._source.close()

    def _open_source(self, shared: Inspection | None) -> InspectionProcess | _InlineResults:
        settings = self._settings
        if shared and shared.settings == inspected_settings(settings):
            return _InlineResults(iter([shared.env_info, shared.engine]))
        if settings.in_process:  # so that a debugger reaches the env
            from headrace.launch.prepare.inspecting.inspection import inspect_env

            return _InlineResults(inspect_env(settings, self._enter_phase, self._for_gymnasium))
        cache_file = inspection_cache.path_for(settings)
        if cache_file and (cached := inspection_cache.load(cache_file)):
            return _InlineResults(iter([cached.env_info, cached.engine]))
        self._cache_file = cache_file
        self._enter_phase("starting the env's process")
        return InspectionProcess(settings, self._enter_phase, self._for_gymnasium)

    def _take_engine(self, result: EnvInfo | Engine) -> Engine:
        assert isinstance(result, Engine)
        self.engine = result
        if result.trusted and self._cache_file:
            inspection_cache.save(self._cache_file, self._finished(result))
        return result

    def _finished(self, engine: Engine) -> Inspection:
        return Inspection(inspected_settings(self._settings), self.wait_for_env_info(), engine)

    def _enter_phase(self, phase: str) -> None:
        self._phase = phase
        self._polls_in_phase = 0
        self._display.phase("env", phase)

    def _wait(self, quiet_seconds: float = math.inf) -> EnvInfo | Engine:
        """The next result. The limit is counted in polls, so time spent suspended is left out."""
        limit = deadlines.outside_training(self._settings)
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
