"""Where the roles run: each in a process (`RayStage`), or in turn in this one (`LocalStage`)."""

from typing import Protocol

from headrace.core.roles import EVALUATOR, LocalPeer, Peers
from headrace.launch import assembly
from headrace.launch.plan import Plan


class Stage(Protocol):
    peers: Peers  # a role answers `status` with None until it is built

    def advance(self) -> None:
        """Let the roles work for a moment."""

    def close(self) -> None: ...


class LocalStage:
    """Nothing here depends on the clock, so one seed gives one order of events."""

    def __init__(self, plan: Plan) -> None:
        self.peers = Peers()
        self._roles = {
            name: assembly.build(name, plan, self.peers) for name in plan.placement.roles
        }
        self.peers.replace({name: LocalPeer(role) for name, role in self._roles.items()})

    def advance(self) -> None:
        for role in self._roles.values():
            role.step()
        while self._roles[EVALUATOR].step():
            pass

    def close(self) -> None:
        self._roles.clear()
        self.peers.replace({})
