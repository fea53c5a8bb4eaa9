"""`headrace doctor`: what this machine and a cluster have, and the mend for what is wrong."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement

from headrace.launch.runtime.ray import node_facts
from headrace.launch.runtime.ray.node_facts import Facts, Node
from headrace.system import machine
from headrace.system.files import cache_folder

_ROOMY_SHM_BYTES = 10**9  # holds the messages of any preset


def examine(address: str | None) -> dict[str, Any]:
    """A warning is about speed. A problem stops a run, or leaves out a node."""
    ours = node_facts.here()
    nodes = node_facts.of_cluster(address) if address else []
    local = machine.local(wants_gpu=True)
    warnings = [*_slow_here(ours, local), *(text for node in nodes for text in _slow_node(node))]
    problems = [*_unfit_libraries(), *node_facts.differences(nodes, ours)]
    problems += node_facts.absences(nodes)
    return {
        "ok": not problems,
        "cores": local.cores,
        "machine_cores": os.cpu_count(),
        "free_bytes": local.free_bytes,
        "device": "gpu" if local.has_gpu else "cpu",
        **_shown(ours),
        "nodes": [_shown_node(node) for node in nodes],
        "warnings": warnings,
        "problems": problems,
    }


def _shown(facts: Facts | None) -> dict[str, Any]:
    return {
        key: getattr(facts, key, None) for key in ("shm_bytes", "simd_width", "cards", "versions")
    }


def _shown_node(node: Node) -> dict[str, Any]:
    keys = ("address", "is_head", "cores", "memory_bytes", "gpus")
    return {key: getattr(node, key) for key in keys} | _shown(node.facts)


def _size(count: int | None) -> str:
    if count is None:
        return "none"
    return f"{count / 1e9:,.1f} GB" if count >= 10**9 else f"{count / 1e6:,.0f} MB"


def _small_shm(size: int, needed: int) -> str:
    enough = f"{max(2, needed // 2**30 + 1)}g"
    return (
        f"/dev/shm holds {_size(size)}, and Ray's messages go through a file if they need more. In "
        f"Docker, pass --shm-size={enough}; elsewhere: mount -o remount,size={enough} /dev/shm"
    )


def _slow_here(facts: Facts, local: machine.Machine) -> Iterator[str]:
    if facts.cards and not local.has_gpu:
        mend = machine.CUDA_ADVICE
        if facts.jax_has_cuda:
            mend = (
                "Its CUDA build is installed, so check the driver with nvidia-smi, and that "
                "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS do not hide the card."
            )
        yield f"JAX cannot use this machine's {facts.cards[0]}. {mend}"
    if facts.shm_bytes is not None and facts.shm_bytes < _ROOMY_SHM_BYTES:
        yield _small_shm(facts.shm_bytes, _ROOMY_SHM_BYTES)
    try:
        tempfile.TemporaryFile(dir=cache_folder("kernels")).close()
    except OSError as error:
        yield (
            f"the compile cache cannot be used, so every run compiles again: {error}. Set "
            "HEADRACE_CACHE_DIR to a folder that only you can write to."
        )


def _slow_node(node: Node) -> Iterator[str]:
    if (facts := node.facts) is None:
        return
    if facts.cards and not facts.jax_has_cuda:
        yield f"node {node.address}: JAX cannot use its {facts.cards[0]}. {machine.CUDA_ADVICE}"
    if facts.shm_bytes is not None and facts.shm_bytes < node.object_store_bytes:
        yield f"node {node.address}: {_small_shm(facts.shm_bytes, node.object_store_bytes)}"


def _unfit_libraries() -> Iterator[str]:
    """pip only warns when a later install moves a library out of our bounds."""
    wanted: list[str] = []
    with suppress(metadata.PackageNotFoundError):  # a checkout that was never installed
        wanted = metadata.requires("headrace") or []
    for need in map(Requirement, wanted):
        if need.marker and not need.marker.evaluate({"extra": ""}):
            continue
        try:
            found = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            yield f"{need.name} is not installed. Run: pip install '{need}'"
            continue
        if not need.specifier.contains(found, prereleases=True):
            yield f"{need.name} {found} is outside Headrace's bounds. Run: pip install '{need}'"


def in_words(result: dict[str, Any]) -> Iterator[str]:
    cores = str(result["cores"])
    if result["cores"] < (result["machine_cores"] or 0):
        cores += f" of {result['machine_cores']}, by this process's affinity or CPU quota"
    rows = [
        ("cores", cores),
        ("memory", f"{_size(result['free_bytes'])} free"),
        ("/dev/shm", _size(result["shm_bytes"])),
        ("SIMD", f"{result['simd_width']} lanes"),
        ("GPUs", ", ".join(result["cards"]) or "none"),
        ("learner", f"on the {result['device'].upper()}"),
        (
            "versions",
            ", ".join(f"{name} {v or 'missing'}" for name, v in result["versions"].items()),
        ),
        *(("head" if node["is_head"] else "worker", _line(node)) for node in result["nodes"]),
        *(("warning", text) for text in result["warnings"]),
        *(("problem", text) for text in result["problems"]),
    ]
    for label, text in rows:
        yield f"{label:<10}{text}"
    if result["ok"]:
        yield "Ready to train."


def _line(node: dict[str, Any]) -> str:
    parts = [f"{node['cores']} core{'s' * (node['cores'] != 1)}", _size(node["memory_bytes"])]
    if node["versions"]:
        parts.append(f"/dev/shm {_size(node['shm_bytes'])}")
        parts += [f"{node['simd_width']} lanes"] if node["simd_width"] else []
        parts += node["cards"]
    return f"{node['address']}: {', '.join(parts)}"
