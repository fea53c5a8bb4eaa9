"""The first and last lines of a run."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace.core.kinds import short
from headrace.core.settings import Settings
from headrace.launch import machine
from headrace.launch.display import clock
from headrace.launch.plan import Placement, Survey


def labelled(label: str, text: str) -> str:
    return f"{label:<9}{text}"


def opening(
    s: Settings, survey: Survey, placement: Placement, path: Path, joins: bool
) -> Iterator[str]:
    backend = f" ({survey.spec.backend} backend)" if survey.spec.backend else ""
    limits = [f"{short(s.steps)} steps"] if s.steps else []
    limits += [f"{s.seconds:g} s"] if s.seconds else []
    limits += [] if s.target_return is None else [f"a return of {s.target_return:g}"]
    yield labelled(
        "task", f"{s.env}{backend}, {s.algo}, seed {s.seed}, until {' or '.join(limits)}"
    )
    yield labelled("folder", str(path))
    where = "in this process, in turn" if s.in_process else "on a private Ray, on loopback"
    yield labelled(
        "runs", f"on a Ray cluster ({s.address or 'already joined'})" if joins else where
    )
    ratio = "no ratio" if s.ratio is None else f"{s.ratio:g} samples an insert"
    batches = f"{s.updates_per_call} batches of {s.batch_size:,} a call"
    yield labelled("learner", f"on the {placement.device.upper()}, {batches}, {ratio}")
    yield labelled("actors", f"{placement.actors} on the CPU, {s.envs_per_actor:,} envs each")
    size = f"{s.replay_capacity * survey.layout.row_bytes / 1e6:,.0f} MB"
    shards = f"{placement.shards} shard{'s' * (placement.shards > 1)}"
    yield labelled("replay", f"{shards}, {short(s.replay_capacity)} rows, {size} of host memory")
    if joins:
        return
    if s.device == "auto" and placement.device == "cpu" and machine.has_nvidia_card():
        yield labelled(
            "warning", f"JAX cannot use this machine's NVIDIA card. {machine.CUDA_ADVICE}"
        )
    if not s.in_process and machine.lacks_shared_memory(placement.object_store_bytes):
        megabytes = 2 * placement.object_store_bytes // 10**6
        advice = f"In Docker, pass --shm-size={megabytes}m."
        yield labelled(
            "warning", f"/dev/shm is small, so Ray's messages go through a file. {advice}"
        )


def closing(summary: dict[str, Any], path: Path, has_policy: bool) -> Iterator[str]:
    work = f"{summary['env_steps']:,} steps and {summary['gradient_steps']:,} updates"
    yield f"{summary['status'].capitalize()}: {work} in {clock(summary['wall_seconds'])}."
    if summary.get("bad_steps"):
        yield f"{summary['bad_steps']:,} steps gave NaN or huge numbers, and were left out."
    if summary["eval_return"] is not None:
        yield "Return {eval_return:,.1f}; the best was {best_eval_return:,.1f}.".format(**summary)
    if has_policy:
        yield f"The policy is saved. Score it with: headrace eval {shlex.quote(str(path))}"
    else:
        yield "No policy was saved: training had not begun, or the kernels were not yet checked."
