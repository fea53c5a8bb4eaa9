"""Every patch to Ray, and every use of its private API and undocumented switches.

Left to itself, a Ray head asks cloud metadata addresses which provider it is on, even with usage
statistics and the dashboard off. Stopping that takes private API, so pyproject.toml holds Ray to
one minor version, and a test watches every connection of a real run. Check this file against each
new version of Ray.

Ray reads its switches on import, so importing this module does not import Ray.
"""

import os
import pkgutil
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from headrace.core.errors import RunFailed

HEAD_RESOURCE = "node:__internal_head__"  # only a cluster's head offers it
VITAL_DAEMONS = ("gcs_server", "raylet")

_NEVER = str(2**31 - 2)

COMMON_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` starts each worker through uv
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # we say ourselves which process sees the GPU
}
PRIVATE_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the switch for loopback, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray keeps its first for the life of the process
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill our roles for other programs' memory
    "RAY_raylet_client_connect_timeout_milliseconds": "20",  # between tries; else it is 1 s
    "RAY_raylet_client_num_connect_attempts": "1000",
    # The driver does the watching. Ray's own checks would take a pause for a death.
    "RAY_health_check_failure_threshold": _NEVER,
    "RAY_grpc_keepalive_timeout_ms": _NEVER,
    "RAY_grpc_client_keepalive_timeout_ms": _NEVER,
    # Nothing would read these, and they add to the cost of every call.
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
}

# The raylet insists on two agents, for dashboards and runtime environments, and waits for their
# ports. Neither is used, so each is a `cat`, which ends with the raylet's pipe, and has no port.
_IDLE_AGENT = 'sh -c "exec cat"'
_NO_AGENT_FLAGS = (
    f"--dashboard_agent_command={_IDLE_AGENT}",
    f"--runtime_env_agent_command={_IDLE_AGENT}",
    "--metrics_agent_port=-1",
    "--metrics_export_port=-1",
    "--runtime_env_agent_port=-1",
    "--dashboard_agent_listen_port=-1",
)


class Patch(NamedTuple):
    """A replacement for one of Ray's attributes."""

    owner: str  # "module" or "module:Class"
    attribute: str
    replace: Callable[[Any], object]  # from the original to its replacement
    is_required: bool = True  # False if it only saves time, so that a Ray without it is just slower


def _do_nothing(original: object) -> Callable[..., None]:
    return lambda *args, **kwargs: None


def _without_agents(start_process: Callable[..., Any]) -> Callable[..., Any]:
    def start(command: list[str], *args: Any, **kwargs: Any) -> Any:
        if command[0].endswith("raylet"):  # of two values for a flag, it takes the later
            command = [*command, *_NO_AGENT_FLAGS]
        return start_process(command, *args, **kwargs)

    return start


def _in_own_group(popen: Callable[..., Any]) -> Callable[..., Any]:
    return partial(popen, process_group=0)


# Our own handler of SIGTERM saves the run.
KEEP_SIGTERM = Patch("ray._private.utils", "set_sigterm_handler", _do_nothing)
NO_AGENTS = Patch("ray._private.services", "start_ray_process", _without_agents)
PRIVATE_PATCHES = (
    # The dashboard's server holds the metadata probe, and the monitor is the autoscaler.
    Patch("ray._private.node:Node", "start_api_server", _do_nothing),
    Patch("ray._private.node:Node", "start_monitor", _do_nothing),
    # This is the switch for loopback, in a Ray that was imported before the variable was set.
    Patch("ray._private.ray_constants", "ENABLE_RAY_CLUSTER", lambda original: False),
    NO_AGENTS,
    # A terminal or `timeout` signals the driver's whole group, and the last save needs Ray.
    Patch("ray._private.services", "ConsolePopen", _in_own_group),
    # `uv run` or a hook would ask for a runtime environment, and there is no agent to make one.
    Patch("ray._private.worker", "_maybe_modify_runtime_env", _do_nothing),
    # Ray would spend half a second on importing the dashboard's libraries.
    Patch(
        "ray._private.utils",
        "get_dashboard_dependency_error",
        lambda original: ImportError,
        is_required=False,
    ),
)


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Apply the patches for the block. Raises `RunFailed` if Ray lacks a required one's target."""
    with ExitStack() as stack:
        for patch in patches:
            try:
                owner = pkgutil.resolve_name(patch.owner)
                original = getattr(owner, patch.attribute)
            except (ImportError, AttributeError) as error:
                if not patch.is_required:
                    continue
                raise RunFailed(
                    f"this version of Ray has no {patch.owner}.{patch.attribute}, which Headrace "
                    "must replace. Run `headrace doctor` for the version to install."
                ) from error
            stack.callback(setattr, owner, patch.attribute, original)
            setattr(owner, patch.attribute, patch.replace(original))
        yield


def folder_options(scratch: str, holds_object_store: bool) -> dict[str, str | None]:
    """The options of `ray.init` that put Ray's files in `scratch`."""
    return {"_temp_dir": scratch, "_plasma_directory": scratch if holds_object_store else None}


def reload_authentication() -> None:
    """Make Ray read its variables again, in case the program imported it before they were set."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def is_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def has_local_node() -> bool:
    """Whether a raylet runs on this machine."""
    from ray._private.services import find_node_ids

    return bool(find_node_ids())


def daemon_pids() -> dict[str, int]:
    """The processes of the Ray that this process started, by name. Workers descend from them."""
    from ray._private import worker

    node: Any = worker._global_node
    return {kind: process.pid for kind, process in node.live_processes()}


def dead_daemon() -> str | None:
    """The name of a vital process that has died, in a Ray that this process started."""
    from ray._private import worker

    node: Any = worker._global_node
    if node is None:
        return None
    for kind, _ in node.dead_processes():
        if kind in VITAL_DAEMONS:
            return kind
    return None


def session_folder() -> str:
    """The folder of Ray's own files on this node."""
    from ray._private import worker

    node: Any = worker.global_worker.node
    return node.get_session_dir_path()


def free_resources_by_node() -> dict[str, dict[str, float]]:
    from ray._private.state import available_resources_per_node

    return available_resources_per_node()


def is_lost_node(error: BaseException) -> bool:
    """Whether a call failed because the actor's node died.

    Ray raises `ActorDiedError` for a dead node and for a dead process. Only the text differs.
    """
    return "node has died" in str(error)
