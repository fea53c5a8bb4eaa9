"""Follows the nodes of a Ray cluster as they come and go, and speaks to its autoscaler."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace.core.errors import BadInput
from headrace.core.roles import ACTOR, LEARNER, kind_of
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import node_facts
from headrace.launch.runtime.ray.node_facts import Node
from headrace.launch.runtime.ray.allocator import Site, Sites
from headrace.system.background import BackgroundThread

STABLE = "stable"  # a node's custom resource, which says that it will not be taken away

_LOOK_SECONDS = 2.0
_ANSWER_SECONDS = 15.0
_SETTLE_SECONDS = 10.0  # until Ray's count of free cores shows what we have done


class _View(NamedTuple):
    totals: dict[str, dict[str, float]]  # of the live nodes
    free: dict[str, dict[str, float]]
    asked: list[Node]


def _look(known: set[str]) -> _View:
    totals = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    new = totals.keys() - known
    asked = node_facts.live_nodes(new, _ANSWER_SECONDS) if new else []
    return _View(totals, available_resources_per_node(), asked)


class Cluster:
    """A node is used once it has answered with our versions, and must again after it loses a role.

    Ray takes a minute to give up on a silent node, and would place roles there until then.
    """

    def __init__(self) -> None:
        self._ours, self._here = node_facts.here(), ray.get_runtime_context().get_node_id()
        self._first = _look(set())
        for problem in node_facts.differences(self._first.asked, self._ours):
            raise BadInput(f"address: {problem}")
        self.notes = list(node_facts.absences(self._first.asked))
        self._background, self._looked_at = BackgroundThread("nodes"), time.monotonic()
        self._looking: Future[_View] | None = None
        self._shunned: set[str] = set()
        self._changed_at: dict[str, float] = {}
        self._requested: int | None = None  # a killed run's request may still stand
        self.warn: Callable[[str], None] = self.notes.append

    def plan(self, placement: Placement, crowd: bool) -> None:
        """Refuses roles that no node has room for."""
        self._placement, self._sites = placement, Sites(placement, crowd)
        self._take(self._first)
        nodes = [site for site in self._sites.sites.values() if site.is_usable]
        for name in placement.actors_last:
            if not self._sites.place(name) and (crowd or kind_of(name) != ACTOR):
                size = placement.role_bytes.get(kind_of(name), 0) / 1e9
                need = {ACTOR: "a core and ", LEARNER: "a GPU and "}.get(kind_of(name), "")
                offers = (
                    f"{s.address} ({s.cores} cores, {s.memory_bytes / 1e9:.1f} GB)" for s in nodes
                )
                raise BadInput(
                    f"address: {name} needs {need}{size:.1f} GB on one node, and there is no room "
                    f"on {', '.join(offers)}. Add a node, or ask for fewer actors or more shards."
                    + "".join(f" {note}" for note in self.notes)
                )
        for name in filter(self._sites.home, placement.roles):
            self._sites.release(name)

    def _take(self, view: _View) -> None:
        sites, self._totals = self._sites.sites, view.totals
        for gone in sites.keys() - view.totals.keys():
            sites.pop(gone).is_usable = False
        for node in view.asked:
            if problem := next(node_facts.differences([node], self._ours), None):
                self._shunned.add(node.id)
                self.warn(f"A new node is not used: {problem}")
            elif node.id in sites:
                sites[node.id].is_usable = node.facts is not None
            elif node.facts and node.id in view.totals:
                is_stable = node.is_head or node.id == self._here or STABLE in view.totals[node.id]
                sites[node.id] = Site(node.id, node.address, 0, node.memory_bytes, 0, is_stable)
        for id, site in sites.items():
            if time.monotonic() > self._changed_at.get(id, -_SETTLE_SECONDS) + _SETTLE_SECONDS:
                free, total = view.free.get(id, {}), view.totals[id]
                has_gpu = LEARNER in site.roles and self._placement.device == "gpu"
                site.cores = int(min(total.get("CPU", 0), free.get("CPU", 0) + site.count(ACTOR)))
                site.gpus = int(free.get("GPU", 0)) + has_gpu

    def poll(self) -> None:
        if self._looking and self._looking.done():
            looking, self._looking, self._looked_at = self._looking, None, time.monotonic()
            if looking.exception() is None:  # else the roles' silence will say what is wrong
                self._take(looking.result())
        if not self._looking and time.monotonic() > self._looked_at + _LOOK_SECONDS:
            usable = {id for id, site in self._sites.sites.items() if site.is_usable}
            self._looking = self._background.submit(_look, usable | self._shunned)

    def place(self, name: str) -> dict[str, Any] | None:
        """Ray's options for the role, or None if there is no room now."""
        if (site := self._sites.place(name)) is None:
            return None
        self._changed_at[site.id] = time.monotonic()
        # The autoscaler takes away a node on which no resource is in use.
        is_anchored = kind_of(name) != ACTOR and STABLE in self._totals.get(site.id, ())
        return {
            "scheduling_strategy": NodeAffinitySchedulingStrategy(site.id, soft=False),
            "num_cpus": int(kind_of(name) == ACTOR),
            "num_gpus": int(name == LEARNER and self._placement.device == "gpu"),
            "resources": {STABLE: 0.001} if is_anchored else {},
        }

    def release(self, name: str, was_lost: bool) -> None:
        site = self._sites.release(name)
        self._changed_at[site.id] = time.monotonic()
        if was_lost and site.id != self._here:
            site.is_usable, self._looked_at = False, float("-inf")

    def address_of(self, name: str) -> str | None:
        return site.address if (site := self._sites.home(name)) else None

    def misplaced(self) -> str | None:
        return self._sites.misplaced()

    def request(self, more_cores: int) -> None:
        """Of the autoscaler, if there is one. Zero takes the request back."""
        have = sum(site.cores for site in self._sites.sites.values() if site.is_usable)
        if (cores := more_cores and have + more_cores) != self._requested:
            self._requested = cores
            self._background.submit(lambda: request_resources(num_cpus=cores))

    def close(self) -> None:
        if self._requested:
            with suppress(Exception):  # the cluster may be why the run has ended
                request_resources(num_cpus=0)
        self._background.close()
