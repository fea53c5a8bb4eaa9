"""Gives a CPU learner the fused passes of `headrace.fused`, where its networks allow."""

from typing import TYPE_CHECKING

from headrace.config.settings import Settings
from headrace.core.errors import UnsupportedOperation
from headrace.system import machine

if TYPE_CHECKING:
    from headrace.agents.networks.mlp import MlpRunner


def mlp_runner(settings: Settings, device: str, threads: int) -> "MlpRunner | None":
    """None if the networks are left to XLA. This loads JAX."""
    if device != "cpu" or not settings.is_fusable:
        return None
    from headrace.fused.mlp import FusedMlp

    try:
        return FusedMlp(min(threads, machine.cores()))
    except UnsupportedOperation:
        return None
