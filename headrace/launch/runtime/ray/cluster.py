"""Follows the nodes of a Ray cluster as they come and go, and speaks to its autoscaler."""

import logging
import math
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace.core.errors import BadInput
from headrace.core.roles import ACTOR, LEARNER, kind_of
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import internals, node_facts
from headrace.launch.runtime.ray.allocator import Allocation, Allocator
from headrace.launch.runtime.ray.node_facts import Node
from headrace.system.background import BackgroundThread
from headrace.system.gpus import JAX_SHARE_OF_MEMORY, NO_GPUS, Gpus

logger = logging.getLogger(__name__)

STABLE = "stable"  # a node's custom resource, which says that it will not be taken away

_SCAN_SECONDS = 2.0  # between scans
_ANSWER_SECONDS = 15.0
_RAY_LAG_SECONDS = 10.0  # until Ray's count of free cores shows a role that was started or ended


class _Scan(NamedTuple):
    """The cluster's live nodes at one moment. Resources are by node id, and then by Ray's name."""

    totals: dict[str, dict[str, float]]
    free: dict[str, dict[str, float]]
    asked: list[Node]  # those that were not known before


def _scan(known_ids: set[str]) -> _Scan:
    totals = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    new_ids = totals.keys() - known_ids
    asked = node_facts.live_nodes(new_ids, _ANSWER_SECONDS) if new_ids else []
    return _Scan(totals, internals.free_resources_by_node(), asked)


def cores_to_request(more_cores: int, totals: Iterable[dict[str, float]]) -> int:
    """Ray takes the total that the cluster should have, so other jobs' cores count too."""
    if not more_cores:
        return 0
    return more_cores + int(sum(total.get("CPU", 0) for total in totals))


class Cluster:
    """Places roles on the nodes of the cluster that this process has joined. Call `plan` first.

    A node is used once it has answered with our versions, and must answer again after it loses a
    role: Ray takes a minute to give up on a silent node, and would place roles there until then.

    The driver's thread owns all the state. A background thread makes the slow calls to Ray.
    """

    def __init__(self) -> None:
        self._our_facts = node_facts.local_facts()
        self._our_id = ray.get_runtime_context().get_node_id()
        self._last_scan = _scan(set())
        if mismatches := node_facts.version_mismatches(self._last_scan.asked, self._our_facts):
            raise BadInput(f"address: {mismatches[0]}")
        self.notes = node_facts.missing_nodes(self._last_scan.asked)  # for the run's first lines
        self._background = BackgroundThread("nodes")
        self._scanning: Future[_Scan] | None = None
        self._scanned_at = time.monotonic()
        self._mismatched_ids: set[str] = set()
        self._ids_with_cuda: set[str] = set()
        self._first_nodes = self._last_scan.asked
        self._changed_at: dict[str, float] = {}  # when a role last came or went, by node id
        self._requested_cores: int | None = None  # unknown: a killed run's request may still stand

    def most_free_gpus(self) -> Gpus:
        """The free GPUs of the node that has the most that JAX can use. Their ids are nominal."""
        best = NO_GPUS
        with_cuda = [node for node in self._first_nodes if node_facts.can_use_gpus(node)]
        # The learner may land on any node with enough, so the smallest card counts.
        card_bytes = min((node.facts.card_bytes for node in with_cuda if node.facts), default=0)
        for node in with_cuda:
            free = int(self._last_scan.free.get(node.id, {}).get("GPU", 0))
            if free > len(best.ids):
                best = Gpus(tuple(map(str, range(free))), int(JAX_SHARE_OF_MEMORY * card_bytes))
        return best

    def unusable_gpus(self) -> list[str]:
        return node_facts.unusable_gpus(self._first_nodes)

    def plan(self, placement: Placement, crowd: bool) -> None:
        """Take on the run's placement. Raises `BadInput` if a role has no room on any node.

        Without `crowd`, the run may start short of actors, and they leave the learner its cores.
        """
        self._placement = placement
        self._allocator = Allocator(placement, crowd)
        self._apply(self._last_scan)
        placed = []
        for name in placement.actors_last:
            if self._allocator.place(name):
                placed.append(name)
            elif crowd or kind_of(name) != ACTOR:
                raise self._no_room(name)
        for name in placed:
            self._allocator.release(name)

    def _no_room(self, name: str) -> BadInput:
        kind = kind_of(name)
        gpus = self._placement.gpu_count
        gpus_in_words = "a GPU" if gpus <= 1 else f"{gpus} GPUs"
        processor = {ACTOR: "a core and ", LEARNER: f"{gpus_in_words} and "}.get(kind, "")
        gigabytes = self._placement.role_bytes.get(kind, 0) / 1e9
        offers = ", ".join(
            f"{node.address} ({node.cores} cores, {node.memory_bytes / 1e9:.1f} GB)"
            for node in self._allocator.usable_nodes()
        )
        problem = (
            f"address: {name} needs {processor}{gigabytes:.1f} GB on one node, and there is no "
            f"room on {offers}. Add a node, or ask for fewer actors or more shards."
        )
        return BadInput(" ".join([problem, *self.notes]))

    def poll(self) -> None:
        """Take in a scan of the nodes that has finished, and start the next when it is due."""
        if self._scanning and self._scanning.done():
            finished = self._scanning
            self._scanning = None
            self._scanned_at = time.monotonic()
            if finished.exception() is None:  # else the roles' silence will say what is wrong
                self._apply(finished.result())
        if not self._scanning and time.monotonic() > self._scanned_at + _SCAN_SECONDS:
            usable_ids = {node.id for node in self._allocator.usable_nodes()}
            self._scanning = self._background.submit(_scan, usable_ids | self._mismatched_ids)

    def _apply(self, scan: _Scan) -> None:
        self._last_scan = scan
        allocations = self._allocator.nodes
        for dead_id in allocations.keys() - scan.totals.keys():
            allocations.pop(dead_id).is_usable = False
        for node in scan.asked:
            self._admit(node)
        for node_id, allocation in allocations.items():
            if time.monotonic() > self._changed_at.get(node_id, -math.inf) + _RAY_LAG_SECONDS:
                self._count_resources(allocation)

    def _admit(self, node: Node) -> None:
        """Use a node that was asked for its facts, if it answered with our versions."""
        allocations = self._allocator.nodes
        totals = self._last_scan.totals
        if node_facts.can_use_gpus(node):
            self._ids_with_cuda.add(node.id)
        if mismatches := node_facts.version_mismatches([node], self._our_facts):
            self._mismatched_ids.add(node.id)
            logger.warning("A new node is not used: %s", mismatches[0])
        elif node.id in allocations:
            allocations[node.id].is_usable = node.facts is not None
        elif node.facts and node.id in totals:
            allocations[node.id] = Allocation(
                node.id,
                node.address,
                cores=0,
                memory_bytes=node.memory_bytes,
                gpus=0,
                is_stable=node.is_head or node.id == self._our_id or STABLE in totals[node.id],
            )

    def _count_resources(self, node: Allocation) -> None:
        """This run has what is free on the node, and what its own roles hold."""
        total = self._last_scan.totals[node.id]
        free = self._last_scan.free.get(node.id, {})
        node.cores = int(min(total.get("CPU", 0), free.get("CPU", 0) + node.count(ACTOR)))
        node.gpus = int(free.get("GPU", 0)) if node.id in self._ids_with_cuda else 0
        if LEARNER in node.roles:
            node.gpus += self._placement.gpu_count

    def place(self, name: str) -> dict[str, Any] | None:
        """Choose the role's node, and return its options for `ray.remote`. None with no room."""
        node = self._allocator.place(name)
        if node is None:
            return None
        self._changed_at[node.id] = time.monotonic()
        is_actor = kind_of(name) == ACTOR
        # The autoscaler takes away a node on which no resource is in use.
        holds_node = not is_actor and STABLE in self._last_scan.totals.get(node.id, ())
        return {
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, soft=False),
            "num_cpus": int(is_actor),
            "num_gpus": self._placement.gpu_count if name == LEARNER else 0,
            "resources": {STABLE: 0.001} if holds_node else {},
        }

    def release(self, name: str, was_lost: bool) -> None:
        """Free the role's place. The node of a lost role is asked at once whether it is alive."""
        node = self._allocator.release(name)
        self._changed_at[node.id] = time.monotonic()
        if was_lost and node.id != self._our_id:
            node.is_usable = False
            self._scanned_at = -math.inf

    def address_of(self, name: str) -> str | None:
        node = self._allocator.node_of(name)
        return node.address if node else None

    def actor_to_move(self) -> str | None:
        return self._allocator.actor_to_move()

    def request_cores(self, more_cores: int) -> None:
        """Ask the autoscaler, if there is one, for more cores. Zero takes the request back."""
        cores = cores_to_request(more_cores, self._last_scan.totals.values())
        if cores != self._requested_cores:
            self._requested_cores = cores
            self._background.submit(lambda: request_resources(num_cpus=cores))

    def close(self) -> None:
        if self._requested_cores:
            with suppress(Exception):  # the cluster may be why the run has ended
                request_resources(num_cpus=0)
        self._background.close()
