"""Warnings about settings that are allowed, but waste the hardware."""

import math
from collections.abc import Iterator

from headrace.config import loader
from headrace.config.formatting import short
from headrace.config.settings import DataSettings, Settings
from headrace.config.short_runs import SMALLEST_GPU_BATCH
from headrace.launch.plan import Placement

_FEWEST_JAX_ENVS = 32
_FEWEST_GYMNASIUM_ENVS = 8
_FEWEST_CHUNK_ROWS = 128
_SMALLEST_BATCH = {"cpu": 64, "gpu": SMALLEST_GPU_BATCH}
_FEWEST_CALL_SAMPLES = {"cpu": 1024, "gpu": 8192}
_NARROWEST_GPU_CRITIC = 256


def wasteful_settings(settings: Settings, device: str, is_gymnasium: bool) -> Iterator[str]:
    """A warning for each size that is too small. Each suggests the preset's value instead."""
    tuned = loader.preset(settings.algo, settings.env, device, is_gymnasium, settings.steps)
    preset = Settings(**tuned)
    yield from _of_actors(settings, preset, is_gymnasium)
    yield from _of_learner(settings, preset, device)


def replay_beyond_device(settings: Settings, placement: Placement) -> Iterator[str]:
    """A warning if the learner's GPUs have no room for all of replay, with what follows."""
    if settings.on_policy or settings.device_replay == "off" or placement.device == "cpu":
        return
    if not placement.mirror_rows:
        yield (
            "Replay may not fit on the GPU, so every sampled row crosses from the host, which is "
            "slow. Lower --replay-capacity, or keep the newest rows there with --device-replay on."
        )
    elif placement.mirror_rows < settings.replay_capacity:
        yield (
            f"The GPU has room for {short(placement.mirror_rows)} of replay's "
            f"{short(settings.replay_capacity)} rows, so only that many of the newest are sampled."
        )


def _of_actors(settings: DataSettings, preset: DataSettings, is_gymnasium: bool) -> Iterator[str]:
    fewest_envs = _FEWEST_GYMNASIUM_ENVS if is_gymnasium else _FEWEST_JAX_ENVS
    if settings.envs_per_actor < fewest_envs:
        yield (
            f"With {settings.envs_per_actor} envs, an actor's time goes on calls rather than on "
            f"steps. Try --envs-per-actor {preset.envs_per_actor}."
        )
    elif settings.chunk_rows < _FEWEST_CHUNK_ROWS:
        yield (
            f"A chunk of {settings.chunk_rows} rows costs more to send than to collect. "
            f"Try --chunk-steps {math.ceil(preset.chunk_rows / settings.envs_per_actor)}."
        )


def _of_learner(settings: Settings, preset: Settings, device: str) -> Iterator[str]:
    hardware = f"a {device.upper()}"
    if settings.batch_size < _SMALLEST_BATCH[device]:
        yield (
            f"A batch of {settings.batch_size} leaves most of {hardware} idle. "
            f"Try --batch-size {preset.batch_size}."
        )
    elif settings.block_samples < _FEWEST_CALL_SAMPLES[device]:
        yield (
            f"With {settings.block_samples:,} samples a call, {hardware} mostly waits for the next "
            f"one. Try --updates-per-call {math.ceil(preset.block_rows / settings.batch_size)}."
        )
    if device == "gpu" and max(settings.critic_layers) < _NARROWEST_GPU_CRITIC:
        yield (
            f"Networks this small leave most of {hardware} idle. Try --critic-layers "
            f"{','.join(map(str, preset.critic_layers))}, or --device cpu."
        )
