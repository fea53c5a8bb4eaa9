"""How many of each role a machine can hold, and what it cannot."""

from contextlib import suppress
from typing import NamedTuple

from headrace.config.formatting import short
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.roles import ACTOR, LEARNER, SHARD
from headrace.launch.plan import EnvInfo, Placement
from headrace.system.machine import CUDA_ADVICE, Machine

_MB = 10**6
# Resident memory before any data, measured on Ant and rounded up.
_BASE_BYTES = 1500 * _MB  # driver, Ray's daemons, learner and evaluator
_LEARNER_BYTES = 500 * _MB
_ACTOR_BYTES = 300 * _MB
_SHARD_BYTES = 80 * _MB
_ROWS_BYTES_PER_SHARD = 8000 * _MB
_ACTORS_PER_SHARD = 16
_CORES = "the cores allow"


class _Need(NamedTuple):
    size: int
    setting: str
    what: str


def takes_gpu(settings: Settings, machine: Machine) -> bool:
    return machine.has_gpu and settings.device != "cpu"


def device(settings: Settings, machine: Machine) -> str:
    if settings.device == "gpu" and not machine.has_gpu:
        raise BadInput(
            f"device: gpu was asked for, and JAX finds none on {machine.name}. Use --device auto "
            f"or cpu. If there is an NVIDIA card: {CUDA_ADVICE}"
        )
    where = "gpu" if takes_gpu(settings, machine) else "cpu"
    if settings.precision != "float32" and where == "cpu":
        raise BadInput(
            f"precision: {settings.precision} needs a GPU, and the learner is on the CPU, where "
            "it would be slower. Use float32."
        )
    return where


def refuse_too_many_actors(settings: Settings, machine: Machine) -> None:
    """Two to a core is allowed on one machine, since actors often wait for the learner."""
    most = machine.cores if machine.is_cluster else 2 * machine.cores
    if settings.actors != "auto" and settings.actors > most and not settings.in_process:
        raise BadInput(
            f"actors: {settings.actors} actors need a core each, and {machine.name} has "
            f"{machine.cores}. Use --actors auto, or at most {most}."
        )


def place(settings: Settings, env_info: EnvInfo, machine: Machine) -> Placement:
    refuse_too_many_actors(settings, machine)
    where = device(settings, machine)
    limits = _actor_limits(settings, machine, where)
    fitting = min(limits.values()) if settings.actors == "auto" else settings.actors
    for actors in range(fitting, 0 if settings.actors == "auto" else fitting - 1, -1):
        shards = _shards(settings, env_info, actors)
        needs = _needs(settings, env_info, actors, shards)
        if (total := _BASE_BYTES + sum(need.size for need in needs)) <= machine.free_bytes:
            break
        limits["memory holds"] = actors - 1
    else:
        raise BadInput(_too_big(settings, env_info, max(needs), total, machine))
    rows, _, _, envs, blocks, networks = needs
    placement = Placement(
        actors,
        shards,
        where,
        learner_cores(machine, where),
        store_bytes(settings, env_info, actors, shards),
        role_bytes={
            LEARNER: _LEARNER_BYTES + blocks.size + networks.size,
            SHARD: _SHARD_BYTES + rows.size // shards,
            ACTOR: _ACTOR_BYTES + envs.size // actors,
        },
    )
    if settings.actors != "auto" or settings.in_process:
        return placement
    if machine.is_cluster:  # its nodes come and go
        limits = {why: most for why, most in limits.items() if why not in (_CORES, "memory holds")}
    why = min(limits, key=limits.__getitem__)
    takes_turns = settings.on_policy and not settings.max_lag  # then every actor shortens the wait
    is_held = settings.ratio is not None and not takes_turns
    return placement._replace(
        actors=1 if is_held else actors,
        most_actors=limits[why],
        actor_limit=f"{why} {limits[why]}",
        is_held=is_held,
    )


def store_bytes(settings: Settings, env_info: EnvInfo, actors: int, shards: int) -> int:
    in_flight = _blocks_bytes(settings, env_info, shards) + actors * _chunk_bytes(
        settings, env_info
    )
    return max(100 * _MB, 4 * in_flight)


def runs_at_once(settings: Settings, env_info: EnvInfo, machine: Machine, runs: int) -> int:
    """As many as leave each a core for its learner and for every actor, and enough memory."""
    cores = 1 + (1 if settings.actors == "auto" else settings.actors)
    for count in range(1 if settings.in_process else min(runs, machine.cores // cores), 1, -1):
        with suppress(BadInput):
            place(settings, env_info, machine.share(count))
            return count
    return 1


def learner_cores(machine: Machine, where: str) -> int:
    """XLA gains little from more than a few threads on networks that suit a CPU."""
    return max(1, min(4, machine.cores // 2)) if where == "cpu" else 1


def _actor_limits(settings: Settings, machine: Machine, where: str) -> dict[str, int]:
    """The most for `auto`, by what sets it."""
    if settings.in_process:
        return {_CORES: 1}  # the same order of events on every machine
    spare = machine.cores - learner_cores(machine, where) - machine.cores // 8  # some for Ray
    limits = {_CORES: spare, "max_actors allows": settings.max_actors}
    if settings.on_policy:  # the chunks that may be collected at once
        blocks = max(1, settings.max_lag)
        limits["PPO's block and max_lag allow"] = (
            blocks * settings.block_rows // settings.chunk_rows
        )
    else:  # open leases must stay small beside replay
        limits["replay_capacity allows"] = settings.replay_capacity // (12 * settings.chunk_rows)
    return {why: max(1, most) for why, most in limits.items()}


def _shards(settings: Settings, env_info: EnvInfo, actors: int) -> int:
    most = settings.replay_rows // settings.chunk_rows
    shards = settings.shards
    if shards == "auto":
        by_size = settings.replay_rows * env_info.layout.row_bytes // _ROWS_BYTES_PER_SHARD
        shards = max(1, min(most, 256, 1 + max(by_size, (actors - 1) // _ACTORS_PER_SHARD)))
    if shards > most and not settings.on_policy:
        raise BadInput(
            f"replay_capacity: a chunk is {settings.envs_per_actor:,} envs x "
            f"{settings.chunk_steps:,} steps = {settings.chunk_rows:,} rows, and a shard would "
            f"hold {settings.replay_capacity // shards:,}. Raise it to "
            f"{settings.chunk_rows * shards:,}, or lower envs_per_actor, chunk_steps or shards."
        )
    return shards


def _chunk_bytes(settings: Settings, env_info: EnvInfo) -> int:
    steps = settings.chunk_steps + settings.n_step
    return settings.envs_per_actor * steps * env_info.layout.row_bytes


def _blocks_bytes(settings: Settings, env_info: EnvInfo, shards: int) -> int:
    blocks = 1 + settings.max_lag if settings.on_policy else (settings.prefetch + 1) * shards
    return blocks * settings.block_rows * env_info.layout.row_bytes


def _needs(s: Settings, env_info: EnvInfo, actors: int, shards: int) -> list[_Need]:
    row_bytes = env_info.layout.row_bytes
    envs = 3 * s.envs_per_actor * env_info.episode_bytes + 6 * _chunk_bytes(s, env_info)
    activations = 4 * 6 * s.batch_size * sum((*s.policy_layers, *s.critic_layers, s.critic_atoms))
    activations += s.on_policy * 4 * 2 * s.block_rows * max(*s.policy_layers, *s.critic_layers)
    tree_bytes = 32 * s.prioritised  # for each row, at most
    separate = not s.in_process
    return [
        _Need(
            s.replay_rows * (row_bytes + tree_bytes),
            "max_lag" if s.on_policy else "replay_capacity",
            f"{short(s.replay_rows)} rows of {row_bytes} B",
        ),
        _Need(separate * actors * _ACTOR_BYTES, "actors", f"{actors} actors"),
        _Need(separate * shards * _SHARD_BYTES, "shards", f"{shards} shards"),
        _Need(
            actors * envs,
            "envs_per_actor, chunk_steps",
            f"chunks of {s.envs_per_actor:,} envs x {s.chunk_steps:,} steps",
        ),
        _Need(
            3 * _blocks_bytes(s, env_info, shards),
            "batch_size, updates_per_call, prefetch",
            f"prefetched blocks of {s.updates_per_call:,} x {s.batch_size:,} rows",
        ),
        _Need(
            2 * env_info.state_bytes + activations, "policy_layers, critic_layers", "the networks"
        ),
    ]


def _too_big(
    settings: Settings, env_info: EnvInfo, need: _Need, total: int, machine: Machine
) -> str:
    room = machine.free_bytes - (total - need.size)
    way_out = "Ask for less, or free some memory."
    if need.setting == "replay_capacity" and room > 0:
        way_out = f"Lower it to {short(0.9 * room / need.size * settings.replay_capacity)}."
    return (
        f"{need.setting}: {need.what} need {need.size / 1e9:,.1f} GB, the whole run "
        f"{total / 1e9:,.1f} GB, and {machine.name} has {machine.free_bytes / 1e9:,.1f} GB free. "
        + way_out
    )
