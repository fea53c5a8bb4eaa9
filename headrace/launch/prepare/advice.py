"""Settings that run, and waste the hardware."""

from collections.abc import Iterator

from headrace.config import loader
from headrace.config.settings import Settings

_FEWEST_JAX_ENVS = 32
_FEWEST_GYMNASIUM_ENVS = 8
_FEWEST_CHUNK_ROWS = 128
_SMALLEST_BATCH = {"cpu": 64, "gpu": 512}
_FEWEST_CALL_SAMPLES = {"cpu": 1024, "gpu": 8192}
_NARROWEST_GPU_CRITIC = 256


def waste(s: Settings, device: str, is_gymnasium: bool) -> Iterator[str]:
    """Each finding ends with a better value, which is the preset's for this device."""
    better = Settings(**loader.preset(s.algo, s.env, device, is_gymnasium))
    where = f"a {device.upper()}"
    if s.envs_per_actor < (_FEWEST_GYMNASIUM_ENVS if is_gymnasium else _FEWEST_JAX_ENVS):
        yield (
            f"With {s.envs_per_actor} envs, an actor's time goes on calls rather than on steps. "
            f"Try --envs-per-actor {better.envs_per_actor}."
        )
    elif s.chunk_rows < _FEWEST_CHUNK_ROWS:
        yield (
            f"A chunk of {s.chunk_rows} rows costs more to send than to collect. "
            f"Try --chunk-steps {-(-better.chunk_rows // s.envs_per_actor)}."
        )
    if s.batch_size < _SMALLEST_BATCH[device]:
        yield (
            f"A batch of {s.batch_size} leaves most of {where} idle. "
            f"Try --batch-size {better.batch_size}."
        )
    elif s.block_samples < _FEWEST_CALL_SAMPLES[device]:
        yield (
            f"With {s.block_samples:,} samples a call, {where} mostly waits for the next one. "
            f"Try --updates-per-call {-(-better.block_rows // s.batch_size)}."
        )
    if device == "gpu" and max(s.critic_layers) < _NARROWEST_GPU_CRITIC:
        yield (
            f"Networks this small leave most of {where} idle. Try --critic-layers "
            f"{','.join(map(str, better.critic_layers))}, or --device cpu."
        )


def splitting(batch_size: int, devices: list[str], idle: int) -> Iterator[str]:
    if len(devices) > 1:
        yield f"Each batch is split over {len(devices)} x {devices[0]}."
    if idle:
        count = len(devices) + idle
        yield (
            f"A batch of {batch_size:,} does not divide by {count} devices, which leaves {idle} "
            f"idle. Try --batch-size {batch_size + -batch_size % count}."
        )
