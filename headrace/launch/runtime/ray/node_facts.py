"""What each node of a cluster has, by its own account, and where nodes differ."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from headrace.launch.runtime.ray import private_ray

ANSWER_SECONDS = 30.0

_HEAD = "node:__internal_head__"


class Facts(NamedTuple):
    versions: dict[str, str | None]  # None for what is not installed
    simd_width: int | None  # 32-bit lanes; None where the lane compiler does not load
    shm_bytes: int | None  # None where there is no /dev/shm
    cards: list[str]  # NVIDIA's, whether or not JAX can use them
    jax_has_cuda: bool
    launched: dict[str, Any]  # what `ray up` was asked for, on a head that it started


class Node(NamedTuple):
    """Cores, memory and GPUs are those that the node offers to Ray."""

    id: str
    address: str
    is_head: bool
    cores: int
    memory_bytes: int
    object_store_bytes: int
    gpus: int
    facts: Facts | None
    silence: str | None  # why there are no facts


def _question() -> Callable[[], dict[str, Any]]:
    """A nested function travels as code, so it runs on a node that lacks Headrace.

    It must therefore use no name of this module.
    """

    def headrace_facts() -> dict[str, Any]:
        import hashlib
        import json
        import platform
        import shutil
        import subprocess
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

        width = None
        with suppress(ImportError, OSError):
            from headrace.lanes.machine import host

            width = host().width

        cards = ["NVIDIA card" for _ in Path("/dev").glob("nvidia[0-9]*")]
        with suppress(OSError, subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
            cards = subprocess.check_output(query, text=True, timeout=10).strip().splitlines()

        launched = {}
        with suppress(OSError, ValueError, KeyError):
            config = json.loads(Path("~/ray_bootstrap_config.yaml").expanduser().read_text())
            kinds = config["available_node_types"].values()
            launched = {
                "workers": sum(kind.get("min_workers", 0) for kind in kinds),
                "addresses": config["provider"].get("worker_ips", []),
            }

        plugins = metadata.entry_points(group="jax_plugins")
        return {
            "versions": versions,
            "simd_width": width,
            "shm_bytes": shutil.disk_usage("/dev/shm").total if Path("/dev/shm").is_dir() else None,
            "cards": cards,
            "jax_has_cuda": any("cuda" in plugin.name for plugin in plugins),
            "launched": launched,
        }

    return headrace_facts


def here() -> Facts:
    """Needs no Ray."""
    return Facts(**_question()())


def of_cluster(address: str) -> list[Node]:
    with private_ray.connected(address):
        return live_nodes()


def live_nodes(only: Collection[str] | None = None, seconds: float = ANSWER_SECONDS) -> list[Node]:
    """Asks the joined cluster's nodes, or those with the ids in `only`, all at once. Head first."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    entries = [e for e in ray.nodes() if e["Alive"] and (only is None or e["NodeID"] in only)]
    task = ray.remote(num_cpus=0, max_retries=0)(_question())  # so a full node answers too
    places = (NodeAffinitySchedulingStrategy(entry["NodeID"], soft=False) for entry in entries)
    replies = [task.options(scheduling_strategy=place).remote() for place in places]
    answered = ray.wait(replies, num_returns=len(replies), timeout=seconds)[0] if replies else []
    nodes = []
    for entry, reply in zip(entries, replies, strict=True):
        facts, silence = None, None
        if reply in answered:
            try:
                facts = Facts(**ray.get(reply, timeout=seconds))
            except ray.exceptions.RayError as error:
                silence = str(error).strip().rpartition("\n")[2] or type(error).__name__
        else:
            ray.cancel(reply)
            silence = f"no answer in {seconds:g} s"
        nodes.append(_node(entry, facts, silence))
    return sorted(nodes, key=lambda node: (not node.is_head, node.address))


def _node(entry: dict[str, Any], facts: Facts | None, silence: str | None) -> Node:
    offers = entry["Resources"]
    amounts = (int(offers.get(name, 0)) for name in ("CPU", "memory", "object_store_memory", "GPU"))
    cores, memory, store, gpus = amounts
    address, is_head = entry["NodeManagerAddress"], _HEAD in offers
    return Node(entry["NodeID"], address, is_head, cores, memory, store, gpus, facts, silence)


def differences(nodes: Collection[Node], ours: Facts) -> Iterator[str]:
    """A message for each set of nodes whose versions are not ours. Silent nodes are left out."""
    groups: dict[str, list[str]] = {}
    for node in nodes:
        theirs = node.facts.versions if node.facts else ours.versions
        unlike = [
            f"{f'{name} {theirs[name]}' if theirs[name] else f'no {name}'} (here: {version})"
            for name, version in ours.versions.items()
            if theirs[name] != version
        ]
        if unlike:
            groups.setdefault(", ".join(unlike), []).append(node.address)
    for what, addresses in groups.items():
        who = f"node {addresses[0]} has"
        if len(addresses) > 1:
            who = f"nodes {', '.join(addresses[:5])}"
            who += f" and {len(addresses) - 5} more have" if len(addresses) > 5 else " have"
        yield (
            f"{who} {what}. Install one checkout or image on every node: run `ray up` again, or "
            "`pip install -c constraints.txt '.[cluster]'` there and restart its Ray."
        )


def absences(nodes: Collection[Node]) -> Iterator[str]:
    """Nodes that do not answer, and any that `ray up` was asked for and has not started."""
    for node in nodes:
        if node.silence:
            yield (
                f"node {node.address} could not be asked: {node.silence}. Check that the nodes "
                "reach each other on every port, and read /tmp/ray/session_latest/logs there."
            )
    launched = next((node.facts.launched for node in nodes if node.is_head and node.facts), {})
    if launched and len(nodes) < (expected := 1 + launched["workers"]):
        present = {node.address for node in nodes}
        absent = ", ".join(address for address in launched["addresses"] if address not in present)
        yield (
            f"{expected} nodes were expected, and {len(nodes)} came up"
            f"{f' (missing: {absent})' if absent else ''}. A new worker takes a few minutes to "
            "install; `ray monitor CONFIG` shows how it goes."
        )
