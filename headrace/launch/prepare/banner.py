"""The first lines of a run: what it will do, and warnings about its settings."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from headrace.config import loader
from headrace.config.formatting import short
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.data_mode import data_mode
from headrace.envs import sources
from headrace.launch.prepare import advice
from headrace.launch.prepare.preparation import PreparedRun
from headrace.monitor.display import labelled
from headrace.policies.curriculum import initial_numbers, stage_in_words
from headrace.runs.store import Place
from headrace.system import gpus, machine


def first_line(overrides: Mapping[str, Any]) -> str:
    """The line that names the task. It needs nothing slow, so it can show while the env loads."""
    asked = Settings(env=overrides["env"], backend=overrides.get("backend"))
    with suppress(BadInput):  # `prepare` refuses it
        asked = sources.locate(asked)
    parts = [f"{asked.env} ({asked.backend} backend)" if asked.backend else asked.env]
    if "algo" in overrides or "init_from" not in overrides:  # else the other run decides it
        parts.append(loader.with_algorithm(overrides)["algo"])
    if "seeds" in overrides:
        parts.append(f"{len(overrides['seeds'])} seeds")
    else:
        parts.append(f"seed {overrides.get('seed', Settings.seed)}")
    return labelled("task", ", ".join(parts))


def lines(prepared: PreparedRun, path: Place) -> Iterator[str]:
    """The opening lines of a run that is written to `path`, up to the line about its engine."""
    settings = prepared.settings
    yield first_line({name: getattr(settings, name) for name in ("env", "backend", "algo", "seed")})
    if resumed := prepared.resumed:
        position = f"{resumed.env_steps:,} steps and {resumed.gradient_steps:,} updates"
        yield labelled("from", f"its checkpoint at {position}")
    elif settings.init_from:
        yield labelled("from", f"the networks of {settings.init_from} ({settings.checkpoint})")
    if prepared.teacher:
        seen = prepared.teacher.spec.obs_key
        yield labelled("teacher", f"the policy of {vars(settings)['teacher']}, which sees {seen}")
    for name in ("policy", "critic"):
        if network := getattr(settings, f"{name}_network"):
            yield labelled(name, f"your network, {network}")
    if description := prepared.env_info.spec.robot:
        robot = json.loads(description)
        yield labelled(
            "robot",
            f"{len(robot['joints'])} joints on {robot['trunk']}, at up to "
            f"{robot['command_limits'][0]:g} m/s; `headrace check` prints all that was found",
        )
    if prepared.recipe:
        yield labelled("preset", f"adds, in training only: {'; '.join(prepared.recipe)}")
    yield labelled("folder", str(path))
    yield labelled("runs", f"{_runtime(prepared)}, until {_limits(settings)}")
    yield labelled("learner", _learner(prepared))
    yield labelled("actors", _actors(prepared))
    yield labelled("replay", _replay(prepared))
    if evaluation := _evaluation(prepared):
        yield labelled("eval", evaluation)


def warnings(prepared: PreparedRun) -> Iterator[str]:
    """What follows the opening lines: changes since a resume, and settings worth changing."""
    settings = prepared.settings
    placement = prepared.placement
    if prepared.stored_run:
        yield from prepared.stored_run.warnings
    yield from prepared.env_info.warnings
    if prepared.unused_settings:
        yield f"{settings.algo} does not use {', '.join(prepared.unused_settings)}."
    yield from advice.wasteful_settings(settings, placement.device, prepared.env_info.is_gymnasium)
    yield from advice.replay_beyond_device(settings, placement)
    has_missed_gpu = settings.wants_gpu and placement.device == "cpu"
    if prepared.cluster:
        yield from prepared.cluster.notes
        if has_missed_gpu:
            yield from prepared.cluster.unusable_gpus()
        return
    if has_missed_gpu and (nvidia := gpus.nvidia()).cards:
        yield f"JAX cannot use this machine's NVIDIA card. {gpus.cuda_advice(nvidia.newest_cuda)}"
    if not settings.in_process and machine.lacks_shared_memory(placement.object_store_bytes):
        yield (
            "/dev/shm is small, so Ray's messages go through a file. In Docker, pass "
            f"--shm-size={2 * placement.object_store_bytes // 10**6}m."
        )


def _runtime(prepared: PreparedRun) -> str:
    if prepared.cluster:
        return f"on a Ray cluster ({prepared.address or 'already joined'})"
    if prepared.settings.in_process:
        return "in this process, in turn"
    return "on a private Ray, on loopback"


def _limits(settings: Settings) -> str:
    limits = []
    if settings.steps:
        limits.append(f"{short(settings.steps)} steps")
    if settings.seconds:
        limits.append(f"{settings.seconds:g} s")
    if settings.target_return is not None:
        limits.append(f"a return of {settings.target_return:g}")
    return " or ".join(limits)


def _learner(prepared: PreparedRun) -> str:
    settings = prepared.settings
    placement = prepared.placement
    hardware = f"the {placement.device.upper()}"
    if placement.gpu_count > 1:
        hardware = f"{placement.gpu_count} GPUs"
    device = f"on {hardware} ({settings.preset} preset)"
    batches = f"{settings.block_updates} batches of {settings.batch_size:,} a call"
    ratio = "no ratio" if settings.ratio is None else f"{settings.ratio:g} samples an insert"
    return f"{device}, {batches}, {ratio}"


def _actors(prepared: PreparedRun) -> str:
    placement = prepared.placement
    backend = prepared.env_info.spec.backend
    text = f"{placement.actors} on the CPU, {prepared.settings.envs_per_actor:,} envs each"
    if backend and not prepared.settings.backend:  # a user's env has its own
        text += f" ({backend} backend)"
    if placement.auto_actor_cap > placement.actors:
        when = "as the learner needs them" if placement.is_paced_by_ratio else "as nodes join"
        text += f"; more {when} ({placement.auto_actor_cap_reason})"
    return text


def _evaluation(prepared: PreparedRun) -> str | None:
    """What evaluations play, if that is not simply what the actors do."""
    env_info = prepared.env_info
    eval_spec = env_info.eval_spec or env_info.spec
    if stage := initial_numbers(eval_spec.curriculum):
        return (
            f"always at {stage_in_words(stage)}, the env's initial_curriculum(); "
            "move that with --eval-env-args"
        )
    if arguments := prepared.settings.eval_env_args:
        return "with " + ", ".join(f"{key}={value}" for key, value in arguments.items())
    return None


def _replay(prepared: PreparedRun) -> str:
    settings = prepared.settings
    count = prepared.placement.shards
    shards = "1 shard" if count == 1 else f"{count} shards"
    rows = f"{short(settings.replay_rows)} rows {data_mode(settings).description}".rstrip()
    megabytes = max(1, settings.replay_rows * prepared.env_info.layout.row_bytes / 1e6)
    mirror = ", mirrored on the learner's device" if prepared.placement.mirror_rows else ""
    return f"{shards}, {rows}, {megabytes:,.0f} MB of host memory{mirror}"
