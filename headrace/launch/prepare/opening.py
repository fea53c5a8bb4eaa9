"""The first lines of a run: what it will do, and warnings about its settings."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from headrace.config.formatting import short
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.launch.prepare import advice
from headrace.launch.prepare.preparation import PreparedRun
from headrace.monitor.display import labelled
from headrace.system import machine


def first_line(overrides: Mapping[str, Any]) -> str:
    """The first of the opening lines. It needs nothing that takes time to find out."""
    asked = Settings(env=overrides["env"], backend=overrides.get("backend"))
    with suppress(BadInput):  # it is refused in its turn
        asked = sources.locate(asked)
    parts = [f"{asked.env} ({asked.backend} backend)" if asked.backend else asked.env]
    if "algo" in overrides or "init_from" not in overrides:
        parts.append(overrides.get("algo", Settings.algo))
    if "seeds" in overrides:
        parts.append(f"{len(overrides['seeds'])} seeds")
    else:
        parts.append(f"seed {overrides.get('seed', Settings.seed)}")
    return labelled("task", ", ".join(parts))


def lines(prepared: PreparedRun, path: Path) -> Iterator[str]:
    s, env_info, placement, joins = (
        prepared.settings,
        prepared.env_info,
        prepared.placement,
        prepared.cluster,
    )
    limits = [f"{short(s.steps)} steps"] if s.steps else []
    limits += [f"{s.seconds:g} s"] if s.seconds else []
    limits += [] if s.target_return is None else [f"a return of {s.target_return:g}"]
    yield first_line({"env": s.env, "backend": s.backend, "algo": s.algo, "seed": s.seed})
    if resumed := prepared.resumed:
        at = f"{resumed.env_steps:,} steps and {resumed.gradient_steps:,} updates"
        yield labelled("from", f"its checkpoint at {at}")
    elif s.init_from:
        yield labelled("from", f"the networks of {s.init_from} ({s.checkpoint})")
    yield labelled("folder", str(path))
    where = "in this process, in turn" if s.in_process else "on a private Ray, on loopback"
    if joins:
        where = f"on a Ray cluster ({prepared.address or 'already joined'})"
    yield labelled("runs", f"{where}, until {' or '.join(limits)}")
    ratio = "no ratio" if s.ratio is None else f"{s.ratio:g} samples an insert"
    batches = f"{s.block_updates} batches of {s.batch_size:,} a call"
    where = f"on the {placement.device.upper()} ({s.preset} preset)"
    yield labelled("learner", f"{where}, {batches}, {ratio}")
    actors = f"{placement.actors} on the CPU, {s.envs_per_actor:,} envs each"
    if env_info.spec.backend and not s.backend:  # a user's env has its own
        actors += f" ({env_info.spec.backend} backend)"
    if placement.most_actors > placement.actors:
        more = "as the learner needs them" if placement.is_held else "as nodes join"
        actors += f"; more {more} ({placement.actor_limit})"
    yield labelled("actors", actors)
    size = f"{max(1, s.replay_rows * env_info.layout.row_bytes / 1e6):,.0f} MB"
    shards = f"{placement.shards} shard{'s' * (placement.shards > 1)}"
    order = " in a queue" * s.on_policy + " by priority" * s.prioritised
    yield labelled("replay", f"{shards}, {short(s.replay_rows)} rows{order}, {size} of host memory")


def warnings(prepared: PreparedRun) -> Iterator[str]:
    s, placement = prepared.settings, prepared.placement
    yield from prepared.stored_run.notes if prepared.stored_run else ()
    if prepared.unused_settings:
        yield f"{s.algo} does not use {', '.join(prepared.unused_settings)}."
    yield from advice.waste(s, placement.device, prepared.env_info.is_gymnasium)
    if prepared.cluster:
        yield from prepared.cluster.notes
        return
    if s.device == "auto" and placement.device == "cpu" and machine.has_nvidia_card():
        yield f"JAX cannot use this machine's NVIDIA card. {machine.CUDA_ADVICE}"
    if not s.in_process and machine.lacks_shared_memory(placement.object_store_bytes):
        yield (
            "/dev/shm is small, so Ray's messages go through a file. In Docker, pass "
            f"--shm-size={2 * placement.object_store_bytes // 10**6}m."
        )
