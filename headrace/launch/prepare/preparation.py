"""Turns a request into a `PreparedRun`, and refuses it if it cannot run. It writes no run folder.

Ray is started here only for an env that has loaded before, with settings that fitted it then.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from headrace.config import loader
from headrace.config.settings import ALGOS, Settings
from headrace.core.errors import BadInput
from headrace.core.messages import Checkpoint
from headrace.envs import sources
from headrace.launch import agent_code
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare import recipe, teacher, warm_start
from headrace.launch.prepare.inspecting import last_env_info
from headrace.launch.prepare.inspecting.inspector import Inspector
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.resources import learner_devices, sizing
from headrace.launch.prepare.stored_run import StoredRun
from headrace.launch.runtime.ray import code_upload, private_ray
from headrace.launch.runtime.ray.private_runtime import PrivateRuntime
from headrace.monitor import wandb_log
from headrace.monitor.display import Display
from headrace.policies.policy import Policy
from headrace.runs import folder
from headrace.system.machine import Machine
from headrace.system.machine import local as local_machine
from headrace.system.processes import environment, for_learner
from headrace.system.signals import Signals

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.cluster import Cluster

# Forecasts the plan that the run will give its first learner. A wrong forecast only costs time.
Planner = Callable[[Settings, EnvInfo, Placement], Plan]


@dataclass(frozen=True)
class PreparedRun:
    """All that is known of a run before its roles start."""

    settings: Settings
    env_info: EnvInfo
    placement: Placement
    machine: Machine  # this machine, the run's share of it, or the whole cluster
    stored_run: StoredRun | None  # the run that this one resumes
    initial_state: Checkpoint | None  # from `stored_run` or from `init_from`
    teacher: Policy | None
    unused_settings: tuple[str, ...]  # given by the user, and not read by the algorithm
    recipe: tuple[str, ...]  # what the preset adds to the task, in words
    inspector: Inspector  # it may still be building or checking the kernels
    private_runtime: PrivateRuntime  # its Ray may be running already
    cluster: "Cluster | None"  # None on a private Ray or in one process
    address: str | None  # of the cluster, unless the program had joined it by itself
    bundle: code_upload.CodeBundle | None  # the user's code, for the nodes of a cluster

    @property
    def resumed(self) -> Checkpoint | None:
        """The checkpoint that a resumed run goes on from, if it had saved one."""
        return self.stored_run.checkpoint if self.stored_run else None


def prepare(
    request: RunRequest,
    stored_run: StoredRun | None,
    signals: Signals,
    display: Display,
    stack: ExitStack,
    machine: Machine | None = None,
    planner: Planner | None = None,
) -> PreparedRun:
    """Raises `BadInput` for a run that cannot start. What it opens stays open on `stack`.

    A run that has only a share of this machine is given that as `machine`.
    With a `planner`, Ray and the learner may start while the env loads.
    """
    # Refuse what can be refused at once.
    overrides, initial_state = _starting_point(request, stored_run)
    overrides = loader.with_algorithm(overrides)
    asked = sources.locate(Settings(**overrides))
    overrides |= {"env": asked.env, "backend": asked.backend, "randomize": asked.randomize}
    if asked.out and not stored_run:
        folder.refuse_if_taken(asked.out)
    if asked.wandb:
        wandb_log.require(asked.wandb)
    overrides, teacher_policy = teacher.load(overrides, stored_run.path if stored_run else None)
    overrides = agent_code.located(overrides)
    asked = Settings(**overrides)

    # Find the machine and the learner's device, which picks the preset.
    address = asked.address or private_ray.job_address()
    joins_cluster = not asked.in_process and bool(address or private_ray.already_connected())
    cluster = None
    if joins_cluster:
        machine = stack.enter_context(private_ray.joined(address))
        cluster = _watch_cluster(stack)
        machine = machine._replace(gpus=cluster.most_free_gpus())
    machine = machine or local_machine(asked.wants_gpu or asked.device == "gpu")
    sizing.refuse_too_many_actors(asked, machine)
    if stored_run:
        overrides |= _fitted_to_devices(asked, machine, given=request.overrides)
    device = learner_devices.device_kind(Settings(**overrides), machine)
    draft = _Draft(overrides, device, machine, stored_run, initial_state, teacher_policy)
    provisional = loader.with_preset(overrides, device)

    # Begin to load the env, and meanwhile start what does not have to wait for it.
    if provisional.in_process and device == "gpu":
        gpus = learner_devices.choose_gpus(provisional, machine)
        stack.enter_context(environment(for_learner(device, machine.cores, gpus)))
    inspector = Inspector(provisional, request.inspection, signals, display, draft.for_gymnasium())
    stack.enter_context(closing(inspector))
    if not (provisional.in_process or joins_cluster):
        stack.enter_context(private_ray.imported())
    private_runtime = stack.enter_context(closing(PrivateRuntime()))
    if planner and inspector.has_child_process and not cluster:
        _start_speculatively(private_runtime, draft, provisional, planner)

    # With the env known, complete the settings and size the run.
    env_info = inspector.wait_for_env_info()
    settings, placement = draft.complete(env_info, compare_with_stored=True)
    if cluster:
        cluster.plan(placement, crowd=settings.actors != "auto")
    if settings.engine != "auto":
        inspector.wait_for_engine()  # a forced engine that cannot run the env is bad input
    if inspector.has_child_process:
        last_env_info.save(provisional, env_info)

    return PreparedRun(
        settings=settings,
        env_info=env_info,
        placement=placement,
        machine=machine,
        stored_run=stored_run,
        initial_state=initial_state,
        teacher=teacher_policy,
        unused_settings=_unused_settings(request.overrides, settings.algo),
        recipe=tuple(recipe.in_words(settings, overrides, env_info)),
        inspector=inspector,
        private_runtime=private_runtime,
        cluster=cluster,
        address=address,
        bundle=code_upload.pack(settings) if cluster else None,
    )


def _starting_point(
    request: RunRequest, stored_run: StoredRun | None
) -> tuple[dict[str, Any], Checkpoint | None]:
    """The overrides and the learner's first state, after a resume or `init_from`."""
    if stored_run is None:
        return warm_start.load(request.overrides)
    stored_run.refuse_missing_code()
    stored_run.load_checkpoint()
    if stored_run.checkpoint is None:
        return warm_start.load(stored_run.overrides)
    return dict(stored_run.overrides), stored_run.checkpoint


def _fitted_to_devices(
    stored: Settings, machine: Machine, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The changes that let a run go on with fewer GPUs or none, where the user has given none."""
    changes: dict[str, Any] = {}
    if "gpus" not in given and stored.gpus != "auto":
        is_too_many = stored.gpus > len(machine.gpus.ids)
        if is_too_many or stored.device == ("cpu" if stored.gpus else "gpu"):
            changes["gpus"] = "auto"
    takes_gpu = learner_devices.takes_gpu(replace(stored, **changes), machine)
    if "precision" not in given and not takes_gpu:
        changes["precision"] = "float32"
    return changes


@dataclass(frozen=True)
class _Draft:
    """What is decided about a run before its env has loaded."""

    overrides: Mapping[str, Any]
    device: str
    machine: Machine
    stored_run: StoredRun | None
    initial_state: Checkpoint | None
    teacher: Policy | None

    def for_gymnasium(self) -> Settings | None:
        """The settings if the env turns out to be Gymnasium's. None if they would be refused."""
        with suppress(BadInput):
            return loader.with_preset(self.overrides, self.device, is_gymnasium=True)
        return None

    def complete(self, env_info: EnvInfo, compare_with_stored: bool) -> tuple[Settings, Placement]:
        """The final settings and the placement for this env. Refuses an env that does not fit."""
        settings = loader.with_preset(self.overrides, self.device, env_info.is_gymnasium)
        if self.stored_run and compare_with_stored:
            self.stored_run.compare(settings, env_info)
        is_resumed = self.stored_run is not None and self.stored_run.checkpoint is not None
        if self.initial_state and not is_resumed:
            warm_start.refuse_other_spaces(self.initial_state, env_info, settings)
        recipe.refuse_unfit(settings, env_info.spec)
        if self.teacher:
            teacher.refuse_other_device(self.teacher, self.device)
            teacher.refuse_other_spaces(self.teacher, env_info.spec, settings)
        placement = sizing.place(settings, env_info, self.machine)
        settings = replace(
            settings, episode_length=env_info.episode_length, action_repeat=env_info.action_repeat
        )
        return settings, placement


def _start_speculatively(
    runtime: PrivateRuntime, draft: _Draft, provisional: Settings, planner: Planner
) -> None:
    """Starts Ray and the learner, if the run would be accepted with the env as it last was."""
    env_info = last_env_info.load(provisional)
    if env_info is None:
        return
    if not (draft.stored_run or folder.is_known_to_be_writable(provisional.out)):
        return
    # Whatever fails here is tried again, and reported, once the env has loaded.
    with suppress(Exception):
        settings, placement = draft.complete(env_info, compare_with_stored=False)
        plan = replace(planner(settings, env_info, placement), teacher=draft.teacher)
        runtime.start_speculatively(plan, draft.initial_state)


def _watch_cluster(stack: ExitStack) -> "Cluster":
    from headrace.launch.runtime.ray.cluster import Cluster

    return stack.enter_context(closing(Cluster()))


def _unused_settings(overrides: Mapping[str, Any], algo: str) -> tuple[str, ...]:
    given = {name: value for name, value in overrides.items() if value is not None}
    if algo not in ALGOS:  # its stored config was completed before it was known what it reads
        given = {name: value for name, value in given.items() if value != getattr(Settings, name)}
    return tuple(loader.unread(given, algo))
