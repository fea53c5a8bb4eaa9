"""Checks of settings that are each allowed, but not together. Each raises `BadInput`."""

from collections.abc import Mapping
from typing import Any

from headrace.config import algorithms
from headrace.config.settings import DataSettings, Settings
from headrace.core.errors import BadInput

_MAX_EPOCHS = 100


def refuse_two_runtimes(overrides: Mapping[str, Any]) -> None:
    if overrides.get("in_process") and "address" in overrides:
        raise BadInput("in_process runs without Ray, and address names a Ray cluster. Drop one.")


def refuse_conflicts(settings: Settings) -> None:
    """Checks the settings of a run, once its preset has been applied."""
    if settings.checkpoint != Settings.checkpoint and not settings.init_from:
        raise BadInput("checkpoint: it picks among those of init_from, which is not given.")
    if settings.algo_args and settings.algo in algorithms.ALGOS:
        raise BadInput(
            f"algo_args: they are for your own algorithm. Give the options of {settings.algo} as "
            "flags: `headrace train --help` lists them."
        )
    if settings.memory:
        _refuse_unfit_memory(settings)
    _refuse_unmatched_teacher(settings)
    if settings.on_policy:
        _refuse_bad_epochs(settings)
    else:
        _refuse_endless_warm_up(settings)
        _refuse_oversized_batch(settings)


def _refuse_unfit_memory(settings: Settings) -> None:
    if not algorithms.described(settings.algo).takes_memory:
        raise BadInput(
            f"memory: {settings.algo} cannot train a policy with memory. Use --algo ppo or "
            "distill, or a subclass of either."
        )
    if settings.policy_network:
        raise BadInput("memory: it is for the built-in policy network. Drop it, or policy_network.")
    if settings.batch_size % settings.chunk_steps:
        raise BadInput(
            f"batch_size: with memory a batch is whole sequences of {settings.chunk_steps} steps "
            f"(chunk_steps), and {settings.batch_size:,} is no multiple of that. Give one."
        )


def _refuse_unmatched_teacher(settings: Settings) -> None:
    needs_teacher = "teacher" in algorithms.described(settings.algo).flags
    has_teacher = vars(settings)["teacher"] is not None
    if needs_teacher and not has_teacher:
        raise BadInput(f"teacher: {settings.algo} imitates another run. Name it: --teacher DIR.")
    if has_teacher and not needs_teacher:
        raise BadInput(f"teacher: {settings.algo} has no use for one. Add --algo distill.")


def _refuse_bad_epochs(settings: DataSettings) -> None:
    epochs = settings.ratio
    if epochs is None or epochs % 1 or epochs > _MAX_EPOCHS:
        raise BadInput(
            f"samples_per_insert: for {settings.algo} it is the number of epochs, and "
            f"{settings.samples_per_insert} is not allowed. "
            f"Give a whole number from 1 to {_MAX_EPOCHS}."
        )


def _refuse_endless_warm_up(settings: Settings) -> None:
    limits = {"replay_capacity": settings.replay_capacity, "steps": settings.steps}
    for name, limit in limits.items():
        if limit is not None and settings.warmup_steps > limit:
            raise BadInput(
                f"warmup_steps: learning would wait for {settings.warmup_steps:,} rows, and "
                f"{name} is {limit:,}. Lower warmup_steps, or raise {name}."
            )


def _refuse_oversized_batch(settings: DataSettings) -> None:
    if settings.batch_size > settings.replay_capacity:
        raise BadInput(
            f"batch_size: {settings.batch_size:,} rows are more than the replay_capacity of "
            f"{settings.replay_capacity:,}. Lower batch_size, or raise replay_capacity."
        )
