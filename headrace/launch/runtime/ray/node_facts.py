"""Asks each node of a cluster what it has, and finds nodes that differ or are missing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from headrace.launch.runtime.ray import internals, private_ray
from headrace.system import gpus

_ANSWER_SECONDS = 30.0
_MOST_ADDRESSES_SHOWN = 5


class Facts(NamedTuple):
    """What a machine reports about itself."""

    versions: dict[str, str | None]  # None for what is not installed
    simd_width: int | None  # 32-bit lanes; None where the lane compiler does not load
    shm_bytes: int | None  # None where there is no /dev/shm
    cards: list[str]  # NVIDIA's, whether or not JAX can use them
    jax_has_cuda: bool  # a CUDA build that is not too new for the driver
    card_bytes: int = 0  # as in `gpus.Nvidia`
    newest_cuda: int | None = None
    # What `ray up` was asked for, on a head that it started.
    expected_nodes: int = 0  # the head included
    expected_addresses: Sequence[str] = ()  # of the workers


class Node(NamedTuple):
    """A live node. Its cores, memory and GPUs are those that it offers to Ray."""

    id: str
    address: str
    is_head: bool
    cores: int
    memory_bytes: int
    object_store_bytes: int
    gpus: int
    facts: Facts | None
    error: str | None  # why there are no facts


def _make_probe() -> Callable[[], dict[str, Any]]:
    """The function that gathers the fields of `Facts`.

    A nested function travels as code, so it runs on a node that lacks Headrace. It must therefore
    use no name of this module.
    """

    def headrace_facts() -> dict[str, Any]:
        import hashlib
        import json
        import platform
        import shutil
        from contextlib import suppress
        from importlib import metadata, util
        from pathlib import Path

        versions: dict[str, str | None] = {"Python": platform.python_version()}
        for name in ("Ray", "Headrace", "JAX", "Brax", "MuJoCo"):
            versions[name] = None
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
        # Installs come from checkouts, and two commits share a version number.
        if (spec := util.find_spec("headrace")) and spec.origin:
            digest = hashlib.sha256()
            for path in sorted(Path(spec.origin).parent.rglob("[!.]*.py")):
                digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
            versions["Headrace"] = f"{versions['Headrace'] or 0}+{digest.hexdigest()[:8]}"

        simd_width = None
        with suppress(ImportError, OSError):
            from headrace.lanes.machine import native_target

            simd_width = native_target().width

        cards: dict[str, Any] = {"cards": [], "jax_has_cuda": False}
        with suppress(ImportError):
            from headrace.system.gpus import nvidia

            found = nvidia()
            cards = found._asdict() | {"jax_has_cuda": found.has_jax_build}

        expected_nodes = 0
        expected_addresses = []
        with suppress(OSError, ValueError, KeyError):
            config = json.loads(Path("~/ray_bootstrap_config.yaml").expanduser().read_text())
            node_types = config["available_node_types"].values()
            expected_addresses = config["provider"].get("worker_ips", [])
            expected_nodes = 1 + sum(node_type.get("min_workers", 0) for node_type in node_types)

        return {
            "versions": versions,
            "simd_width": simd_width,
            "shm_bytes": shutil.disk_usage("/dev/shm").total if Path("/dev/shm").is_dir() else None,
            **cards,
            "expected_nodes": expected_nodes,
            "expected_addresses": expected_addresses,
        }

    return headrace_facts


def local_facts() -> Facts:
    """This machine's facts. It needs no Ray."""
    probe = _make_probe()
    return Facts(**probe())


def nodes_at(address: str) -> list[Node]:
    """Join the cluster at `address` for long enough to ask its nodes."""
    with private_ray.connected(address):
        return live_nodes()


def live_nodes(ids: Collection[str] | None = None, seconds: float = _ANSWER_SECONDS) -> list[Node]:
    """Ask the joined cluster's nodes, or only those in `ids`, all at once. The head comes first."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    entries = [entry for entry in ray.nodes() if entry["Alive"]]
    if ids is not None:
        entries = [entry for entry in entries if entry["NodeID"] in ids]
    if not entries:
        return []
    probe = ray.remote(num_cpus=0, max_retries=0)(_make_probe())  # so a full node answers too
    replies = []
    for entry in entries:
        on_node = NodeAffinitySchedulingStrategy(entry["NodeID"], soft=False)
        replies.append(probe.options(scheduling_strategy=on_node).remote())
    answered, _ = ray.wait(replies, num_returns=len(replies), timeout=seconds)
    nodes = []
    for entry, reply in zip(entries, replies, strict=True):
        if reply not in answered:
            ray.cancel(reply)
            nodes.append(_node(entry, error=f"no answer in {seconds:g} s"))
            continue
        try:
            nodes.append(_node(entry, facts=Facts(**ray.get(reply, timeout=seconds))))
        except ray.exceptions.RayError as error:
            last_line = str(error).strip().rpartition("\n")[2]
            nodes.append(_node(entry, error=last_line or type(error).__name__))
    return sorted(nodes, key=lambda node: (not node.is_head, node.address))


def _node(entry: dict[str, Any], facts: Facts | None = None, error: str | None = None) -> Node:
    """`entry` is one of `ray.nodes()`."""
    resources = entry["Resources"]
    return Node(
        id=entry["NodeID"],
        address=entry["NodeManagerAddress"],
        is_head=internals.HEAD_RESOURCE in resources,
        cores=int(resources.get("CPU", 0)),
        memory_bytes=int(resources.get("memory", 0)),
        object_store_bytes=int(resources.get("object_store_memory", 0)),
        gpus=int(resources.get("GPU", 0)),
        facts=facts,
        error=error,
    )


def version_mismatches(nodes: Collection[Node], ours: Facts) -> list[str]:
    """A message for each set of nodes whose versions are not ours. Silent nodes are left out."""
    addresses_by_difference: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        if node.facts and (difference := _version_difference(node.facts, ours)):
            addresses_by_difference[difference].append(node.address)
    return [
        f"{_nodes_have(addresses)} {difference}. Install one checkout or image on every node: run "
        "`ray up` again, or `pip install -c constraints.txt '.[cluster]'` there and restart its "
        "Ray."
        for difference, addresses in addresses_by_difference.items()
    ]


def _version_difference(theirs: Facts, ours: Facts) -> str:
    parts = []
    for name, our_version in ours.versions.items():
        their_version = theirs.versions[name]
        if their_version != our_version:
            installed = f"{name} {their_version}" if their_version else f"no {name}"
            parts.append(f"{installed} (here: {our_version})")
    return ", ".join(parts)


def _nodes_have(addresses: list[str]) -> str:
    if len(addresses) == 1:
        return f"node {addresses[0]} has"
    shown = ", ".join(addresses[:_MOST_ADDRESSES_SHOWN])
    hidden = len(addresses) - _MOST_ADDRESSES_SHOWN
    return f"nodes {shown} and {hidden} more have" if hidden > 0 else f"nodes {shown} have"


def can_use_gpus(node: Node) -> bool:
    """Whether JAX can use the GPUs that Ray counts there, which may be any maker's."""
    return node.facts is not None and bool(node.facts.cards) and node.facts.jax_has_cuda


def unusable_gpus(nodes: Collection[Node]) -> list[str]:
    """A message for each node with a GPU that JAX cannot use, and why."""
    messages = []
    for node in nodes:
        if node.facts is None or can_use_gpus(node):
            continue
        if node.facts.cards:
            card = node.facts.cards[0]
            advice = gpus.cuda_advice(node.facts.newest_cuda)
            messages.append(f"node {node.address}: JAX cannot use its {card}. {advice}")
        elif node.gpus:
            messages.append(f"node {node.address}: Ray counts a GPU there, and it is not NVIDIA's.")
    return messages


def missing_nodes(nodes: Collection[Node]) -> list[str]:
    """A message for each silent node, and one if `ray up` has started fewer than it should."""
    messages = [
        f"node {node.address} could not be asked: {node.error}. Check that the nodes reach each "
        "other on every port, and read /tmp/ray/session_latest/logs there."
        for node in nodes
        if node.error
    ]
    head = next((node.facts for node in nodes if node.is_head and node.facts), None)
    if head and len(nodes) < head.expected_nodes:
        present = {node.address for node in nodes}
        absent = [address for address in head.expected_addresses if address not in present]
        which = f" (missing: {', '.join(absent)})" if absent else ""
        messages.append(
            f"{head.expected_nodes} nodes were expected, and {len(nodes)} came up{which}. A new "
            "worker takes a few minutes to install; `ray monitor CONFIG` shows how it goes."
        )
    return messages
