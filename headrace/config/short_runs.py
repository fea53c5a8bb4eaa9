"""Fits a GPU preset's sizes to a run that is too short to learn with them as they are."""

from dataclasses import replace
from typing import Any

from headrace.config.settings import Settings

ENOUGH_UPDATES = 15_000  # as many as the CPU's preset makes on Ant
ENOUGH_ROLLOUTS = 240
HIGHEST_RATIO = 64  # FastTD3's
SMALLEST_GPU_BATCH = 512


def fitted(algo: str, preset: dict[str, Any], steps: int) -> dict[str, Any]:
    """The preset, with the one size changed that gives a run of `steps` enough to learn from."""
    settings = Settings(algo=algo, **preset)
    if settings.on_policy:
        return preset | {"batch_size": _batch_for_enough_rollouts(settings, steps)}
    return preset | {"samples_per_insert": _ratio_for_enough_updates(settings, steps)}


def _batch_for_enough_rollouts(settings: Settings, steps: int) -> int:
    while steps < ENOUGH_ROLLOUTS * settings.block_rows:
        if settings.batch_size <= SMALLEST_GPU_BATCH:
            break
        settings = replace(settings, batch_size=settings.batch_size // 2)
    return settings.batch_size


def _ratio_for_enough_updates(settings: Settings, steps: int) -> float:
    ratio = float(settings.samples_per_insert)
    while ratio < HIGHEST_RATIO and ratio * steps < ENOUGH_UPDATES * settings.batch_size:
        ratio *= 2
    return ratio
