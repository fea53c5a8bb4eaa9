"""Decides what the learner runs on: the CPU or which GPUs, and how much of replay they mirror."""

from headrace.config.formatting import short
from headrace.config.settings import PlacementSettings, Settings
from headrace.core.errors import BadInput
from headrace.core.specs import devices_sharing
from headrace.launch.prepare.resources.memory import MemoryEstimate
from headrace.system import gpus as system_gpus
from headrace.system.gpus import NO_GPUS, Gpus
from headrace.system.machine import Machine

_MIRROR_SHARE_OF_ROOM = 0.9  # the rest of a card's free memory allows for a wrong estimate


def takes_gpu(settings: PlacementSettings, machine: Machine) -> bool:
    return machine.has_gpu and settings.wants_gpu


def device_kind(settings: Settings, machine: Machine) -> str:
    """Returns "gpu" or "cpu". Refuses settings that need a GPU which the learner will not have."""
    _refuse_missing_gpus(settings, machine)
    if takes_gpu(settings, machine):
        return "gpu"
    if settings.precision != "float32":
        raise BadInput(
            f"precision: {settings.precision} needs a GPU, and the learner is on the CPU, where "
            "it would be slower. Use float32."
        )
    return "cpu"


def _refuse_missing_gpus(settings: PlacementSettings, machine: Machine) -> None:
    asked = 0 if settings.gpus == "auto" else settings.gpus
    if (settings.device, settings.gpus) == ("gpu", 0) or (settings.device == "cpu" and asked):
        raise BadInput(f"gpus: {asked} does not go with device {settings.device}. Drop one.")
    if not machine.has_gpu and (asked or settings.device == "gpu"):
        newest_cuda = None if machine.is_cluster else system_gpus.nvidia().newest_cuda
        problem = f"gpus: {asked}" if asked else "device: gpu"
        way_out = "--gpus auto" if asked else "--device auto or cpu"
        raise BadInput(
            f"{problem} was asked for, and JAX finds none on {machine.name}. Use {way_out}. "
            f"If there is an NVIDIA card: {system_gpus.cuda_advice(newest_cuda)}"
        )
    found = len(machine.gpus.ids)
    if asked > found:
        where = "no node has more free than" if machine.is_cluster else f"{machine.name} has"
        raise BadInput(f"gpus: {asked} were asked for, and {where} {found}. Ask for fewer.")


def choose_gpus(settings: Settings, machine: Machine) -> Gpus:
    """The learner's cards: as many as were asked for, or else all."""
    if not takes_gpu(settings, machine):
        return NO_GPUS
    if settings.gpus == "auto":
        return machine.gpus
    if settings.batch_size % settings.gpus:
        rounded_up = settings.batch_size + -settings.batch_size % settings.gpus
        raise BadInput(
            f"gpus: a batch of {settings.batch_size:,} does not split evenly over "
            f"{settings.gpus}. Use --batch-size {rounded_up}, or other --gpus."
        )
    return machine.gpus._replace(ids=machine.gpus.ids[: settings.gpus])


def mirror_rows(memory: MemoryEstimate, gpus: Gpus) -> int:
    """The rows of replay that the learner mirrors on its devices, or 0 if it samples the shards.

    Refuses a run that does not fit the cards. `auto` mirrors all of replay or none of it, so that
    it never changes which rows are sampled.
    """
    settings = memory.settings
    is_asked_for = settings.device_replay == "on" and not settings.on_policy
    if not gpus.bytes_each:  # a CPU's mirror is in host memory, whose estimate covers it
        return settings.replay_capacity if is_asked_for else 0
    cards = devices_sharing(settings.batch_size, len(gpus.ids))
    needed = memory.bytes_on_each_gpu(cards)
    if needed > gpus.bytes_each:
        raise BadInput(
            f"batch_size, updates_per_call, critic_layers: the learner needs {needed / 1e9:,.1f} "
            f"GB on a GPU, and may take {gpus.bytes_each / 1e9:,.1f} GB. Lower one of them."
        )
    if settings.on_policy or settings.device_replay == "off":
        return 0
    room = _MIRROR_SHARE_OF_ROOM * (gpus.bytes_each - needed)
    fitting = int(room / memory.mirror_row_bytes(cards))
    if fitting >= settings.replay_capacity:
        return settings.replay_capacity
    if not is_asked_for:
        return 0
    fewest = max(settings.batch_size, settings.warmup_steps, memory.shards * settings.chunk_rows)
    if fitting < fewest:
        raise BadInput(
            f"device_replay: the GPU has room for {short(fitting)} rows, and a mirror needs "
            f"{short(fewest)}. Use --device-replay off."
        )
    return fitting
