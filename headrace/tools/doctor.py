"""`headrace doctor`: what this machine and a cluster have, and how to fix what is wrong."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement

from headrace.launch.runtime.ray import node_facts
from headrace.launch.runtime.ray.node_facts import Facts, Node
from headrace.system import gpus, machine
from headrace.system.files import cache_folder

_ENOUGH_SHM_BYTES = 10**9  # holds the messages of any preset


@dataclass(frozen=True)
class Diagnosis:
    """What `examine` found on this machine, and on a cluster if it was given one."""

    local: machine.Machine
    machine_cores: int | None  # all that it has, where `local` counts those that we may use
    facts: Facts
    nodes: list[Node]
    warnings: list[str]  # each makes a run slower
    problems: list[str]  # each stops a run, or leaves out a node

    @property
    def device(self) -> str:
        return "gpu" if self.local.has_gpu else "cpu"

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": not self.problems,
            "cores": self.local.cores,
            "machine_cores": self.machine_cores,
            "free_bytes": self.local.free_bytes,
            "device": self.device,
            **_facts_json(self.facts),
            "nodes": [_node_json(node) for node in self.nodes],
            "warnings": self.warnings,
            "problems": self.problems,
        }


def examine(address: str | None) -> Diagnosis:
    """Examine this machine, and the cluster at `address` if there is one."""
    facts = node_facts.local_facts()
    nodes = node_facts.nodes_at(address) if address else []
    local = machine.local(wants_gpu=True)
    warnings = list(_local_warnings(facts, local))
    for node in nodes:
        warnings += _node_warnings(node)
    problems = [
        *_library_problems(),
        *node_facts.version_mismatches(nodes, facts),
        *node_facts.missing_nodes(nodes),
    ]
    return Diagnosis(local, os.cpu_count(), facts, nodes, warnings, problems)


def _facts_json(facts: Facts | None) -> dict[str, Any]:
    """Every value is None for a node that did not answer."""
    keys = ("shm_bytes", "simd_width", "cards", "versions")
    return {key: getattr(facts, key, None) for key in keys}


def _node_json(node: Node) -> dict[str, Any]:
    keys = ("address", "is_head", "cores", "memory_bytes", "gpus")
    return {key: getattr(node, key) for key in keys} | _facts_json(node.facts)


def _format_bytes(count: int | None) -> str:
    if count is None:
        return "none"
    return f"{count / 1e9:,.1f} GB" if count >= 10**9 else f"{count / 1e6:,.0f} MB"


def _shm_warning(size: int, needed: int) -> str:
    enough = f"{max(2, needed // 2**30 + 1)}g"
    return (
        f"/dev/shm holds {_format_bytes(size)}, and Ray's messages go through a file if they need "
        f"more. In Docker, pass --shm-size={enough}; elsewhere: mount -o remount,size={enough} "
        "/dev/shm"
    )


def _local_warnings(facts: Facts, local: machine.Machine) -> Iterator[str]:
    if facts.cards and not local.has_gpu:
        advice = gpus.cuda_advice(facts.newest_cuda)
        if facts.jax_has_cuda:
            advice = (
                "Its CUDA build is installed, so check the driver with nvidia-smi, and that "
                "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS do not hide the card."
            )
        yield f"JAX cannot use this machine's {facts.cards[0]}. {advice}"
    if facts.shm_bytes is not None and facts.shm_bytes < _ENOUGH_SHM_BYTES:
        yield _shm_warning(facts.shm_bytes, _ENOUGH_SHM_BYTES)
    try:
        tempfile.TemporaryFile(dir=cache_folder("kernels")).close()
    except OSError as error:
        yield (
            f"the compile cache cannot be used, so every run compiles again: {error}. Set "
            "HEADRACE_CACHE_DIR to a folder that only you can write to."
        )


def _node_warnings(node: Node) -> Iterator[str]:
    facts = node.facts
    if facts is None:
        return
    yield from node_facts.unusable_gpus([node])
    if facts.shm_bytes is not None and facts.shm_bytes < node.object_store_bytes:
        yield f"node {node.address}: {_shm_warning(facts.shm_bytes, node.object_store_bytes)}"


def _library_problems() -> Iterator[str]:
    """Libraries that are missing or outside our bounds. A later pip install can leave them so."""
    requirements: list[str] = []
    with suppress(metadata.PackageNotFoundError):  # a checkout that was never installed
        requirements = metadata.requires("headrace") or []
    for need in map(Requirement, requirements):
        if need.marker and not need.marker.evaluate({"extra": ""}):
            continue
        try:
            found = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            yield f"{need.name} is not installed. Run: pip install '{need}'"
            continue
        if not need.specifier.contains(found, prereleases=True):
            yield f"{need.name} {found} is outside Headrace's bounds. Run: pip install '{need}'"


def in_words(diagnosis: Diagnosis) -> Iterator[str]:
    """The lines that show a diagnosis on a terminal."""
    for label, text in _rows(diagnosis):
        yield f"{label:<10}{text}"
    if not diagnosis.problems:
        yield "Ready to train."


def _rows(diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    local = diagnosis.local
    facts = diagnosis.facts
    cores = str(local.cores)
    if local.cores < (diagnosis.machine_cores or 0):
        cores += f" of {diagnosis.machine_cores}, by this process's affinity or CPU quota"
    versions = [f"{name} {version or 'missing'}" for name, version in facts.versions.items()]
    yield "cores", cores
    yield "memory", f"{_format_bytes(local.free_bytes)} free"
    yield "/dev/shm", _format_bytes(facts.shm_bytes)
    yield "SIMD", f"{facts.simd_width} lanes"
    yield "GPUs", ", ".join(facts.cards) or "none"
    yield "learner", f"on the {diagnosis.device.upper()}"
    yield "versions", ", ".join(versions)
    for node in diagnosis.nodes:
        label = "head" if node.is_head else "worker"
        yield label, _describe_node(node)
    for text in diagnosis.warnings:
        yield "warning", text
    for text in diagnosis.problems:
        yield "problem", text


def _describe_node(node: Node) -> str:
    cores = "1 core" if node.cores == 1 else f"{node.cores} cores"
    parts = [cores, _format_bytes(node.memory_bytes)]
    if facts := node.facts:
        parts.append(f"/dev/shm {_format_bytes(facts.shm_bytes)}")
        if facts.simd_width:
            parts.append(f"{facts.simd_width} lanes")
        parts += facts.cards
    return f"{node.address}: {', '.join(parts)}"
