"""What the supervisor needs of the place where roles run."""

from typing import Protocol

from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers


class Runtime(Protocol):
    """Starts, connects and ends roles. Only the driver's thread calls it.

    `LocalRuntime` steps the roles in turn in this process. `RayRuntime` gives each a process.
    """

    peers: Peers  # every role that is launched. Each answers `status` with None until it is built

    def launch(self, name: str, incarnation: int, initial_state: Checkpoint | None) -> bool:
        """Start a role. False if there is no room now. A learner goes on from `initial_state`."""

    def link(self, name: str, other: str) -> None:
        """Let the role `name` call `other`."""

    def unlink(self, name: str, other: str) -> None:
        """Make the calls from `name` to `other` fail from now on."""

    def end(self, name: str, was_lost: bool = False) -> None:
        """End a role. If it was lost, its node gets no other until the node has answered again."""

    def where(self, name: str) -> str | None:
        """The address of the role's node. None off a cluster."""

    def actor_to_move(self) -> str | None:
        """The name of an actor that would get a better node if it were launched again."""

    def request_cores(self, more_cores: int) -> None:
        """Ask a cluster's autoscaler for more cores. Zero takes the request back."""

    def advance(self, hurried: bool) -> None:
        """Let the roles work for one tick, which is shorter if the run waits for the driver."""

    def close(self) -> None:
        """End every role."""
