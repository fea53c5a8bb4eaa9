"""Checks of settings that are each allowed, but not together. Each raises `BadInput`."""

from collections.abc import Mapping
from typing import Any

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
    if settings.on_policy:
        _refuse_bad_epochs(settings)
    else:
        _refuse_endless_warm_up(settings)
        _refuse_oversized_batch(settings)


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
