"""Decides how many of each role a machine can hold."""

from contextlib import suppress
from dataclasses import replace

from headrace.config.settings import PlacementSettings, Settings
from headrace.core.errors import BadInput
from headrace.data_mode import data_mode
from headrace.launch.plan import EnvInfo, Placement
from headrace.launch.prepare.resources import learner_devices
from headrace.launch.prepare.resources.memory import MemoryEstimate, object_store_bytes
from headrace.system.machine import Machine

_ROW_BYTES_PER_SHARD = 8 * 10**9
_ACTORS_PER_SHARD = 16
_MOST_SHARDS = 256
_MOST_LEARNER_THREADS = 4  # a batch of the networks that suit a CPU is too small for more
# Reasons for a limit on actors. In a message, the limit follows.
_CORES = "the cores allow"
_MEMORY = "memory holds"


def learner_cores(machine: Machine, device: str) -> int:
    """The cores that are set aside for the learner."""
    if device != "cpu":
        return 1
    return max(1, min(_MOST_LEARNER_THREADS, machine.cores // 2))


def fused_threads(machine: Machine) -> int:
    """The threads that share the learner's fused passes. They may outnumber its own cores."""
    return min(_MOST_LEARNER_THREADS, machine.cores)


def xla_threads(settings: Settings, machine: Machine, device: str) -> int:
    """What fused passes leave to XLA is too small to split, and its threads slow theirs down."""
    has_other_networks = settings.policy_network or settings.critic_network or settings.memory
    if settings.is_fusable and not has_other_networks:
        return 1
    return learner_cores(machine, device)


def refuse_too_many_actors(settings: PlacementSettings, machine: Machine) -> None:
    """One machine may have two actors to a core, since actors often wait for the learner."""
    if settings.actors == "auto" or settings.in_process:
        return
    most = machine.cores if machine.is_cluster else 2 * machine.cores
    if settings.actors > most:
        raise BadInput(
            f"actors: {settings.actors} actors need a core each, and {machine.name} has "
            f"{machine.cores}. Use --actors auto, or at most {most}."
        )


def place(settings: Settings, env_info: EnvInfo, machine: Machine) -> Placement:
    """Sizes a run for a machine. Raises `BadInput`, with the arithmetic, if it cannot fit."""
    refuse_too_many_actors(settings, machine)
    device = learner_devices.device_kind(settings, machine)
    gpus = learner_devices.choose_gpus(settings, machine)
    limits = _actor_limits(settings, machine, device)
    wanted = min(limits.values()) if settings.actors == "auto" else settings.actors
    memory = _fit_in_memory(settings, env_info, machine, device, wanted)
    placement = Placement(
        actors=memory.actors,
        shards=memory.shards,
        device=device,
        learner_threads=learner_cores(machine, device),
        object_store_bytes=object_store_bytes(settings, env_info, memory.actors, memory.shards),
        role_bytes=memory.bytes_by_role(),
        gpus=gpus,
        mirror_rows=learner_devices.mirror_rows(memory, gpus),
        xla_threads=xla_threads(settings, machine, device),
        fused_threads=1 if settings.in_process else fused_threads(machine),
    )
    if settings.actors != "auto" or settings.in_process:
        return placement
    if machine.is_cluster:  # its nodes come and go, so neither cores nor memory are a lasting limit
        del limits[_CORES]
    elif memory.actors < wanted:
        limits[_MEMORY] = memory.actors
    return _with_scaling(placement, settings, limits)


def runs_at_once(settings: Settings, env_info: EnvInfo, machine: Machine, runs: int) -> int:
    """How many of the runs fit side by side, each with a core for its learner and every actor.

    Sharing a GPU never costs a run any of the mirror that it would have alone.
    """
    if settings.in_process:
        return 1
    actors = 1 if settings.actors == "auto" else settings.actors
    most = min(runs, machine.cores // (1 + actors))
    mirror_rows = place(settings, env_info, machine).mirror_rows
    for count in range(most, 1, -1):
        with suppress(BadInput):  # not enough memory, or too few GPUs
            if place(settings, env_info, machine.share(count)).mirror_rows == mirror_rows:
                return count
    return 1


def _actor_limits(settings: Settings, machine: Machine, device: str) -> dict[str, int]:
    """Each limit on `--actors auto` but memory, by its reason."""
    if settings.in_process:
        return {_CORES: 1}  # so that events come in the same order on every machine
    ray_cores = machine.cores // 8
    # A CPU learner that waits for its actors has no use for its cores, so they may have those too.
    lends_cores = device == "cpu" and settings.ratio is not None and not machine.is_cluster
    kept_cores = 0 if lends_cores else learner_cores(machine, device)
    of_data = data_mode(settings).actor_limit
    limits = {
        _CORES: machine.cores - kept_cores - ray_cores,
        "max_actors allows": settings.max_actors,
        of_data.reason: of_data.most,
    }
    return {reason: max(1, most) for reason, most in limits.items()}


def _fit_in_memory(
    settings: Settings, env_info: EnvInfo, machine: Machine, device: str, actors: int
) -> MemoryEstimate:
    """The estimate for this many actors or, under `--actors auto`, for the most that fit."""
    while True:
        shards = _shards(settings, env_info, actors)
        memory = MemoryEstimate(settings, env_info, actors, shards, device)
        if memory.total_bytes <= machine.free_bytes:
            return memory
        if actors == 1 or settings.actors != "auto":
            raise BadInput(memory.explain_shortage(machine))
        actors -= 1


def _shards(settings: Settings, env_info: EnvInfo, actors: int) -> int:
    chunks = settings.replay_rows // settings.chunk_rows
    shards = settings.shards
    if shards == "auto":
        for_rows = 1 + settings.replay_rows * env_info.layout.row_bytes // _ROW_BYTES_PER_SHARD
        for_actors = 1 + (actors - 1) // _ACTORS_PER_SHARD
        shards = min(max(for_rows, for_actors), max(1, chunks), _MOST_SHARDS)
    if shards > chunks and data_mode(settings).shard_must_fit_chunk:
        raise BadInput(
            f"replay_capacity: a chunk is {settings.envs_per_actor:,} envs x "
            f"{settings.chunk_steps:,} steps = {settings.chunk_rows:,} rows, and a shard would "
            f"hold {settings.replay_capacity // shards:,}. Raise it to "
            f"{settings.chunk_rows * shards:,}, or lower envs_per_actor, chunk_steps or shards."
        )
    return shards


def _with_scaling(placement: Placement, settings: Settings, limits: dict[str, int]) -> Placement:
    """Lets the number of actors grow during the run, up to the lowest of the limits."""
    reason = min(limits, key=limits.__getitem__)
    # Where the learner and the actors take turns, every further actor shortens the wait.
    is_paced_by_ratio = settings.ratio is not None and not data_mode(settings).takes_turns
    return replace(
        placement,
        actors=1 if is_paced_by_ratio else placement.actors,
        auto_actor_cap=limits[reason],
        auto_actor_cap_reason=f"{reason} {limits[reason]}",
        is_paced_by_ratio=is_paced_by_ratio,
    )
