"""One run from start to end: prepare it, start its roles, supervise them and record the result."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.core.events import Awaited, EngineRejected, Waiting
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.launch import deadlines
from headrace.launch.outputs import Outputs, Waits
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare import banner, resume
from headrace.launch.prepare.preparation import PreparedRun, prepare
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.stored_run import StoredRun
from headrace.launch.runtime.base import Runtime
from headrace.launch.runtime.local import LocalRuntime
from headrace.launch.supervise.kernel_check import KernelCheck, KernelCheckFailed
from headrace.launch.supervise.supervisor import Supervisor
from headrace.monitor import announce
from headrace.monitor.display import Display, labelled
from headrace.monitor.run_log import Listener
from headrace.runs import folder, teacher_copy
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.lock import Lock
from headrace.runs.replay import SavedReplay
from headrace.runs.store import Place
from headrace.system.machine import Machine
from headrace.system.signals import Signals

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.runtime import RayRuntime

logger = logging.getLogger(__name__)

# The incarnation numbers that one process has for each role. A second attempt uses the top half.
_INCARNATIONS = 2**32
_PLACEHOLDER_ENGINE = Engine(EngineKind.XLA)  # for the learner, which ignores the engine


def train(
    request: RunRequest,
    started: float,
    machine: Machine | None = None,
    progress: Listener | None = None,
    is_command: bool = False,
    local_runtime: Callable[[Plan], Runtime] = LocalRuntime,
    waits: Waits | None = None,
) -> tuple[Place, dict[str, Any]]:
    """Train one run, and return its folder and summary.

    `started` is the start of the command, by `time.time()`. A command shows its first line while
    the env loads, and other callers are shown nothing before the settings are accepted.
    """
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        stack.enter_context(deadlines.on_the_store(request.overrides, signals.raise_if_noted))
        # A run that is resumed is locked first, and a new one once its settings are accepted.
        stored_run = resume.find_stored_run(request)
        lock = None
        if is_command:
            overrides = stored_run.overrides if stored_run else request.overrides
            display.say_soon(banner.first_line(overrides), started)
        if stored_run and not stored_run.is_finished:
            stored_run.refuse_format_1()
            lock = stack.enter_context(closing(_lock(stored_run.path, signals, display)))
            stored_run = StoredRun(request)  # its last process may have gone on in the meantime
        if stored_run and stored_run.is_finished:
            for line in announce.finished(stored_run.summary, stored_run.path):
                logger.info(line)
            if stored_run.has_new_keywords:
                logger.warning("The new env_args were not used. Give more steps or seconds too.")
            return stored_run.path, stored_run.summary

        # Number 0 is the run's first process, which in format 2 left no lock. So a resume adds 1.
        number = lock.number + 1 if lock else 0
        start = _Start(number, started, stored_run.wall_seconds if stored_run else 0.0)
        try:
            prepared = prepare(request, stored_run, signals, display, stack, machine, start.plan)
        except BadInput as error:
            if stored_run and stored_run.config_warnings:
                raise BadInput(" ".join([str(error), *stored_run.config_warnings])) from None
            raise

        path = stored_run.path if stored_run else folder.claim(prepared.settings, folder.MARK)
        if lock is None:
            lock = stack.enter_context(closing(_lock(path, signals, display)))
            start = replace(start, process_number=lock.number)
        if lock.current_path() != path:  # what was read by its old name cannot be trusted
            raise BadInput(f"{path} has moved to {lock.current_path()}. Resume it there.")
        with folder.using(path, "out: "):
            if stored_run and stored_run.has_other_task:  # first, so that a kill cannot undo it
                Checkpoints(lock.path, lock.confirm).end_task()
            folder.store_settings(lock.path, prepared.settings)
            if prepared.teacher:
                teacher_copy.save(lock.path, prepared.teacher)
            outputs = Outputs(
                prepared,
                lock,
                start.process_number,
                display,
                signals,
                progress,
                waits or Waits(),
                stack,
            )
        _Run(prepared, start, lock, outputs, display, signals, local_runtime).train()
        return lock.current_path(), outputs.summary.as_json()


def _lock(path: Place, signals: Signals, display: Display) -> Lock:
    def while_waiting() -> None:
        signals.raise_if_noted()
        display.phase("lock", "waiting to see whether the run's last process is alive")

    with folder.using(path):
        lock = Lock(path, while_waiting)
    display.phase("lock", None)
    return lock


@dataclass(frozen=True)
class _Start:
    """Where this process comes in the life of a run."""

    process_number: int  # no earlier process of the run had this number, or a higher one
    command_time: float  # by time.time()
    earlier_seconds: float  # the wall seconds of the earlier processes

    def wall_seconds(self) -> float:
        return round(time.time() - self.command_time + self.earlier_seconds, 2)

    def plan(self, settings: Settings, env_info: EnvInfo, placement: Placement) -> Plan:
        """The plan of the first attempt, before its engine is known."""
        return Plan(
            settings,
            env_info,
            placement,
            _PLACEHOLDER_ENGINE,
            first_incarnation=self.process_number * _INCARNATIONS,
            clock_zero=self.command_time - self.earlier_seconds,
            command_time=self.command_time,
        )


@dataclass(frozen=True)
class _Run:
    """A prepared run that has its folder."""

    prepared: PreparedRun
    start: _Start
    lock: Lock
    outputs: Outputs
    display: Display
    signals: Signals
    local_runtime: Callable[[Plan], Runtime]

    def train(self) -> None:
        try:
            self.outputs.begin(self.start.wall_seconds())
            try:
                self._attempt(is_first=True)
            except KernelCheckFailed:
                self.outputs.emit(EngineRejected())
                self._attempt(is_first=False)
            self.outputs.finish_videos()
        except BaseException as error:
            with suppress(OSError, RunFailed):  # the first error is the one to show
                self.outputs.end(self.start.wall_seconds(), error)
            # To a caller, `BadInput` promises that nothing was written.
            if isinstance(error, OSError | BadInput):
                raise RunFailed(str(error)) from error
            raise
        self.outputs.end(self.start.wall_seconds(), None)

    def _attempt(self, is_first: bool) -> None:
        """Start the roles and supervise them. A second attempt follows refused kernels, on XLA."""
        prepared = self.prepared
        plan = self.start.plan(prepared.settings, prepared.env_info, prepared.placement)
        plan = replace(plan, teacher=prepared.teacher)
        if not is_first:
            plan = replace(plan, first_incarnation=plan.first_incarnation + _INCARNATIONS // 2)
        with ExitStack() as stack:
            on_ray = None
            if not prepared.settings.in_process:
                on_ray = stack.enter_context(closing(self._start_workers(is_first)))
                on_ray.begin_learner(plan, prepared.initial_state, prepared.bundle)
            plan = replace(plan, engine=self._wait_for_engine(is_first))
            check = KernelCheck(plan.engine, prepared.inspector.poll_verdict)
            runtime: Runtime
            if on_ray:
                on_ray.set_plan(plan, prepared.bundle)
                runtime = on_ray
            else:
                for event in check.poll():  # in one process, the check is made before any step
                    self.outputs.emit(event)
                runtime = stack.enter_context(closing(self.local_runtime(plan)))
            writer = self.outputs.writer
            saved_replay = SavedReplay(
                writer.path,
                plan.settings.replay_capacity,
                plan.placement.shards,
                self.start.process_number,
                self.lock.confirm,
            )
            Supervisor(
                plan,
                runtime,
                prepared.initial_state,
                check,
                writer,
                saved_replay,
                self.outputs.emit,
                self.signals,
            ).run()

    def _start_workers(self, is_first: bool) -> "RayRuntime":
        placement = self.prepared.placement
        if cluster := self.prepared.cluster:
            from headrace.launch.runtime.ray.runtime import RayRuntime

            return RayRuntime(placement, cluster, placement.actors_last)
        if is_first:
            self.outputs.emit(Waiting(Awaited.RAY))
        return self.prepared.private_runtime.take(placement)

    def _wait_for_engine(self, is_first: bool) -> Engine:
        """Wait for the kernels to be built, and say the last of the opening lines."""
        engine = self.prepared.inspector.wait_for_engine()
        logger.info(labelled("engine", str(engine)))
        if is_first:
            for line in banner.warnings(self.prepared):
                logger.warning(line)
        self.display.announce_phases()
        return engine
