"""Starts a Ray that listens on loopback, contacts nothing and leaves nothing; or joins a cluster.

Left to itself, every Ray head asks cloud metadata addresses which provider it is on, even with
usage statistics and the dashboard off. Stopping that takes private API, so pyproject.toml holds Ray
to one minor version, and a test watches every connection of a real run.
"""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

from headrace.core.errors import BadInput
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import reaper
from headrace.system import machine
from headrace.system.processes import environment

_TOKEN = secrets.token_hex(32)  # Ray keeps its first token for the life of the process

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` starts each worker through uv
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # we say ourselves which process sees the GPU
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the switch for loopback, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": _TOKEN,
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill our roles for other programs' memory
    "RAY_raylet_client_connect_timeout_milliseconds": "20",  # between tries; else it is 1 s
    "RAY_raylet_client_num_connect_attempts": "1000",
    # Nothing would read these, and they add to the cost of every call.
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
}
# The raylet insists on two agents, for dashboards and runtime environments, and waits for their
# ports. Neither is used, so each is a `cat`, which ends with the raylet's pipe, and has no port.
_STAND_IN = """sh -c "trap '' INT; exec cat" """  # if Ctrl-C ended it, the raylet would follow
_WITHOUT_AGENTS = (
    *(f"--{agent}_agent_command={_STAND_IN}" for agent in ("dashboard", "runtime_env")),
    *(f"--{port}_port=-1" for port in ("metrics_agent", "metrics_export", "runtime_env_agent")),
    "--dashboard_agent_listen_port=-1",
)


def already_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def job_address() -> str | None:
    """That of the cluster which runs this process as a job."""
    return os.environ.get("RAY_ADDRESS") if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None


def _init(**options: Any) -> None:
    import ray

    with mock.patch("ray._private.utils.set_sigterm_handler"):  # ours saves the run
        ray.init(logging_level=logging.ERROR, **options)
    # Ray's C++ core has put a crash handler in front of ours, which aborts 3 s after SIGTERM.
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def imported() -> Iterator[None]:
    """Ray reads its switches on import. This starts nothing."""
    with environment(_ALWAYS | _PRIVATE):
        import ray  # noqa: F401

        yield


@contextmanager
def private(placement: Placement) -> Iterator[None]:
    mark = secrets.token_hex(8)
    # Ray puts sockets here, and their paths must stay under about 100 bytes.
    scratch = tempfile.mkdtemp(prefix="headrace-", dir="/tmp" if os.path.isdir("/tmp") else None)
    cramped = machine.lacks_shared_memory(placement.object_store_bytes)
    with ExitStack() as stack:
        stack.enter_context(reaper.watching(mark, scratch))
        stack.enter_context(imported())
        import ray
        from ray._private import ray_constants, services
        from ray._private.node import Node

        _reload_authentication()
        stack.callback(ray.shutdown)
        with (
            environment({reaper.MARK: mark, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}),
            mock.patch.object(Node, "start_api_server"),  # it holds the metadata probe
            mock.patch.object(Node, "start_monitor"),  # the autoscaler
            # It would spend half a second on importing the dashboard's libraries.
            mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
            mock.patch.object(
                services, "start_ray_process", partial(_start_daemon, services.start_ray_process)
            ),
            # `uv run` or a hook would ask for a runtime environment, and no agent makes one.
            mock.patch("ray._private.worker._maybe_modify_runtime_env", return_value=None),
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # if imported before
        ):
            _init(
                address="local",
                include_dashboard=False,
                num_cpus=len(placement.roles),  # as many workers are started ahead
                num_gpus=0,
                object_store_memory=placement.object_store_bytes,
                _temp_dir=scratch,
                _plasma_directory=scratch if cramped else None,
            )
        yield


def _start_daemon(start: Callable[..., Any], command: list[str], *args: Any, **more: Any) -> Any:
    if command[0].endswith("raylet"):  # of two values for a flag, it takes the later
        command = [*command, *_WITHOUT_AGENTS]
    return start(command, *args, **more)


def dead_daemon() -> str | None:
    """The name of a process that a Ray started by this one cannot do without, if it has died."""
    from ray._private import worker

    node: Any = worker._global_node
    dead = [kind for kind, _ in node.dead_processes()] if node else []
    return next((kind for kind in dead if kind in ("gcs_server", "raylet")), None)


def _reload_authentication() -> None:
    """A program that imported Ray before us has it holding the settings of that moment."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """The cluster at `address`, or the one that the program is already connected to."""
    with ExitStack() as stack:
        stack.enter_context(environment(_ALWAYS))
        import ray

        if not ray.is_initialized():
            _connect(str(address))
            stack.callback(ray.shutdown)
        yield


@contextmanager
def joined(address: str | None) -> Iterator[machine.Machine]:
    """What is free on that cluster."""
    with connected(address):
        import ray

        free = ray.available_resources()
        cores, memory = int(free.get("CPU", 0)), int(free.get("memory", 0))
        if not cores:
            raise BadInput("address: the cluster has no free core. Add a node, or wait for one.")
        yield machine.Machine(cores, memory, free.get("GPU", 0) >= 1, "the cluster", True)


def _connect(address: str) -> None:
    """Ray would wait for minutes on a dead address, or for a node to start on this machine."""
    from ray._private.services import find_node_ids

    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdigit() and "/" not in host):
        raise BadInput(f"address: {address!r} is not allowed. Give HOST:PORT, or auto.")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            if not find_node_ids():
                raise ConnectionError(
                    "this machine is not one of its nodes. Run the command on the head, or send "
                    "it there with `ray job submit`."
                )
        _init(address=address)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise BadInput(f"address: no Ray cluster could be joined at {address}: {reason}") from None
