"""Where the roles run: each in a process on Ray, or in turn in this one."""

from typing import Protocol

from headrace.core.messages import Checkpoint
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import EVALUATOR, Role
from headrace.launch.plan import Plan
from headrace.launch.runtime import assembly


class Runtime(Protocol):
    peers: Peers  # every role that is launched. It answers `status` with None until it is built

    def launch(self, name: str, start: int, initial_state: Checkpoint | None) -> bool:
        """False if there is no room for it now. A learner goes on from `initial_state`."""

    def link(self, name: str, other: str) -> None:
        """Let the role `name` call `other`."""

    def unlink(self, name: str, other: str) -> None: ...

    def end(self, name: str, was_lost: bool = False) -> None: ...

    def where(self, name: str) -> str | None:
        """Its node, on a cluster."""

    def misplaced(self) -> str | None:
        """An actor that would now be launched in a better place."""

    def request(self, more_cores: int) -> None:
        """Ask for nodes. Zero takes the request back."""

    def advance(self, hurried: bool) -> None:
        """Let the roles work for a moment; a shorter one if the run waits for the driver."""

    def close(self) -> None: ...


class LocalRuntime:
    """Nothing here depends on the clock, so one seed gives one order of events."""

    def __init__(self, plan: Plan, factories: assembly.Factories = assembly.REAL_FACTORIES) -> None:
        self._factories = factories
        self._plan, self.peers = plan, Peers()
        self._roles: dict[str, Role] = {}
        self._tables: dict[str, Peers] = {}

    def launch(self, name: str, start: int, initial_state: Checkpoint | None) -> bool:
        self._tables[name] = table = Peers()
        self._roles[name] = role = assembly.build(
            name, start, self._plan, table, initial_state, self._factories
        )
        self.peers.link(name, LocalPeer(role, start))
        return True

    def link(self, name: str, other: str) -> None:
        if peer := self.peers.get(other):
            self._tables[name].link(other, peer)

    def unlink(self, name: str, other: str) -> None:
        self._tables[name].unlink(other)

    def end(self, name: str, was_lost: bool = False) -> None:
        del self._roles[name], self._tables[name]
        self.peers.unlink(name)

    def where(self, name: str) -> None:
        return None

    def misplaced(self) -> None:
        return None

    def request(self, more_cores: int) -> None:
        pass

    def advance(self, hurried: bool) -> None:
        for role in self._roles.values():
            role.step()
        while EVALUATOR in self._roles and self._roles[EVALUATOR].step():
            pass

    def close(self) -> None:
        for name in self.peers.names():
            self.end(name)
