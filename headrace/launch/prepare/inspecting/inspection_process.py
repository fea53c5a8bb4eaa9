"""Runs `inspect_env` in a child process.

That way the driver never loads JAX, the compiles overlap Ray's start, and the gigabyte that the
check takes is given back when the child ends.
"""

import gc
import os
import traceback
from collections.abc import Callable

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.envs.compat import hide_warp
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo
from headrace.system.child import STDERR, Child, ChildEnded, Parent
from headrace.system.processes import cpu_only


class InspectionProcess:
    """The driver's side. The child sends phases as strings, results, and at most one error."""

    def __init__(
        self,
        settings: Settings,
        on_phase: Callable[[str], None],
        for_gymnasium: Settings | None = None,
    ) -> None:
        self._on_phase = on_phase
        self._child = Child(
            serve, settings, for_gymnasium, variables=cpu_only(threads=1), stdout=STDERR
        )

    def poll(self, timeout: float) -> EnvInfo | Engine | None:
        """The next result, or None if the child is silent for `timeout` seconds."""
        try:
            while isinstance(message := self._child.receive(timeout), str):
                self._on_phase(message)
        except ChildEnded as ended:
            raise RunFailed(f"the process that loads the env ended with {ended.status}") from None
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        self._child.kill()


def serve(parent: Parent, settings: Settings, for_gymnasium: Settings | None) -> None:
    """The child's side. It ends as soon as the driver does, however that happens."""
    gc.disable()  # it would take a quarter of the time until the kernels are built
    parent.when_gone(lambda: os._exit(0))
    try:
        hide_warp()
        from headrace.launch.prepare.inspecting.inspection import inspect_env

        for result in inspect_env(settings, parent.send, for_gymnasium):
            parent.send(result)
            if isinstance(result, Engine):  # the check makes garbage, and training needs memory
                gc.freeze()
                gc.enable()
    except BadInput as error:
        parent.send(error)
    except Exception:
        parent.send(RunFailed(f"preparing the env failed:\n{traceback.format_exc()}"))
    os._exit(0)
