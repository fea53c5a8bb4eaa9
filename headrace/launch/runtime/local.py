"""Runs every role in the driver's own process, for `in_process`."""

from headrace.core.messages import Checkpoint
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import EVALUATOR, Role
from headrace.launch.plan import Plan
from headrace.launch.runtime import assembly


class LocalRuntime:
    """A `Runtime` that steps the roles in turn, on the driver's thread.

    Nothing here depends on the clock, so one seed gives one order of events.
    """

    def __init__(self, plan: Plan, factories: assembly.Factories = assembly.REAL_FACTORIES) -> None:
        self.peers = Peers()
        self._plan = plan
        self._factories = factories
        self._roles: dict[str, Role] = {}
        self._tables: dict[str, Peers] = {}  # whom each role may call

    def launch(self, name: str, incarnation: int, initial_state: Checkpoint | None) -> bool:
        table = Peers()
        role = assembly.build(name, incarnation, self._plan, table, initial_state, self._factories)
        self._tables[name] = table
        self._roles[name] = role
        self.peers.link(name, LocalPeer(role, incarnation))
        return True

    def link(self, name: str, other: str) -> None:
        if peer := self.peers.get(other):
            self._tables[name].link(other, peer)

    def unlink(self, name: str, other: str) -> None:
        self._tables[name].unlink(other)

    def end(self, name: str, was_lost: bool = False) -> None:
        del self._roles[name]
        del self._tables[name]
        self.peers.unlink(name)

    def where(self, name: str) -> None:
        return None

    def actor_to_move(self) -> None:
        return None

    def request_cores(self, more_cores: int) -> None:
        pass

    def advance(self, hurried: bool) -> None:
        """Step each role once, and then let the evaluator finish what it is playing."""
        for role in self._roles.values():
            role.step()
        if EVALUATOR in self._roles:
            while self._roles[EVALUATOR].step():
                pass

    def close(self) -> None:
        for name in self.peers.names():
            self.end(name)
