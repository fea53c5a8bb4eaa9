"""Decides which node of a cluster each role goes to. It only keeps count, and never calls Ray."""

from dataclasses import dataclass, field

from headrace.core.roles import ACTOR, LEARNER, SHARD, kind_of
from headrace.launch.plan import Placement


@dataclass
class Allocation:
    """What one node offers to this run, and the roles that are on it."""

    id: str
    address: str
    cores: int  # those that other jobs do not use
    memory_bytes: int
    gpus: int
    is_stable: bool  # it will not be taken away, as a spot instance may be
    is_usable: bool = True  # it may be given more roles
    roles: set[str] = field(default_factory=set)

    def count(self, kind: str) -> int:
        return sum(kind_of(name) == kind for name in self.roles)


class Allocator:
    """Gives each role the best node that has room for it.

    With `crowd`, actors may take the cores that are set aside for the learner.
    """

    def __init__(self, placement: Placement, crowd: bool) -> None:
        self.nodes: dict[str, Allocation] = {}  # by id; the caller keeps them up to date
        self._placement = placement
        self._crowd = crowd
        self._node_of: dict[str, Allocation] = {}

    def usable_nodes(self) -> list[Allocation]:
        return [node for node in self.nodes.values() if node.is_usable]

    def node_of(self, name: str) -> Allocation | None:
        return self._node_of.get(name)

    def place(self, name: str) -> Allocation | None:
        """Put the role on a node, and return that. None if no node has room."""
        kind = kind_of(name)
        with_room = self._nodes_with_room(kind)
        if not with_room:
            return None
        best = max(with_room, key=lambda node: self._preference(kind, node))
        best.roles.add(name)
        self._node_of[name] = best
        return best

    def release(self, name: str) -> Allocation:
        """Take the role off its node, and return that."""
        node = self._node_of.pop(name)
        node.roles.remove(name)
        return node

    def actor_to_move(self) -> str | None:
        """An actor that is beside the learner, though another node has room for it."""
        learners_node = self.node_of(LEARNER)
        if learners_node is None or not learners_node.count(ACTOR):
            return None
        others = [node for node in self.usable_nodes() if node is not learners_node]
        if not any(self._fits(ACTOR, node) for node in others):
            return None
        return max(name for name in learners_node.roles if kind_of(name) == ACTOR)

    def _nodes_with_room(self, kind: str) -> list[Allocation]:
        usable = self.usable_nodes()
        fitting = [node for node in usable if self._fits(kind, node)]
        if fitting or kind != ACTOR:
            return fitting
        is_first_actor = not any(node.count(ACTOR) for node in self.nodes.values())
        if self._crowd or is_first_actor:
            return [node for node in usable if node.count(ACTOR) < node.cores]
        return []

    def _fits(self, kind: str, node: Allocation) -> bool:
        if kind == LEARNER:
            return node.gpus >= self._placement.gpu_count
        if kind == ACTOR and self._spare_cores(node) <= 0:
            return False
        role_bytes = self._placement.role_bytes
        used_bytes = sum(role_bytes.get(kind_of(name), 0) for name in node.roles)
        return node.memory_bytes - used_bytes >= role_bytes.get(kind, 0)

    def _spare_cores(self, node: Allocation) -> int:
        spare = node.cores - node.count(ACTOR)
        if LEARNER in node.roles:
            # As on one machine, one core in eight is left for Ray and the shards.
            spare -= self._placement.learner_threads + node.cores // 8
        return spare

    def _preference(self, kind: str, node: Allocation) -> tuple[int, ...]:
        """A sort key, by which the greatest node is the best for this kind of role."""
        has_learner = LEARNER in node.roles
        if kind == ACTOR:  # actors fill one node before the next, so that idle nodes can go
            return not has_learner, node.count(ACTOR), self._spare_cores(node)
        if kind == LEARNER:
            return node.is_stable, node.count(SHARD), node.cores
        return has_learner, node.is_stable, node.memory_bytes
