"""Starts a private Ray, or joins a cluster.

A private Ray listens on loopback, contacts nothing and leaves nothing behind. Ray reads its
switches on import, so importing this module does not import Ray.
"""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from headrace.core.errors import BadInput
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import internals, reaper
from headrace.system import machine
from headrace.system.job_control import Followers
from headrace.system.processes import environment

_CONNECT_SECONDS = 10.0


def already_connected() -> bool:
    """Whether the program that called us has started or joined a Ray of its own."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def job_address() -> str | None:
    """The address of the cluster that runs this process as a job, if one does."""
    return os.environ.get("RAY_ADDRESS") if internals.is_job() else None


@contextmanager
def imported() -> Iterator[None]:
    """Import Ray with a private Ray's switches, which stay set for the block. Nothing starts."""
    with environment(internals.COMMON_VARIABLES | internals.PRIVATE_VARIABLES):
        import ray  # noqa: F401

        yield


@contextmanager
def private(
    placement: Placement, patches: Iterable[internals.Patch] = internals.PRIVATE_PATCHES
) -> Iterator[Followers]:
    """Run a private Ray that is sized for `placement`. Its processes pause when this one does."""
    mark = secrets.token_hex(8)
    # Ray puts sockets here, and their paths must stay under about 100 bytes.
    scratch = tempfile.mkdtemp(prefix="headrace-", dir="/tmp" if os.path.isdir("/tmp") else None)
    is_shm_too_small = machine.lacks_shared_memory(placement.object_store_bytes)
    with ExitStack() as stack:
        stack.enter_context(reaper.watching(mark, scratch))
        followers = stack.enter_context(closing(Followers()))
        stack.enter_context(imported())
        import ray

        internals.reload_authentication()
        stack.callback(ray.shutdown)
        inherited = {reaper.MARK: mark, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with environment(inherited), internals.patched(patches):
            _init(
                address="local",
                include_dashboard=False,
                num_cpus=len(placement.roles),  # as many workers are started ahead
                num_gpus=0,
                object_store_memory=placement.object_store_bytes,
                **internals.folder_options(scratch, holds_object_store=is_shm_too_small),
            )
        for name, pid in internals.daemon_pids().items():
            followers.add(pid, name if name in internals.VITAL_DAEMONS else None)
        yield followers


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Connect to the cluster at `address`, unless the program is already connected to one."""
    with ExitStack() as stack:
        stack.enter_context(environment(internals.COMMON_VARIABLES))
        import ray

        if not ray.is_initialized():
            _connect(str(address))
            stack.callback(ray.shutdown)
        yield


@contextmanager
def joined(address: str | None) -> Iterator[machine.Machine]:
    """Connect as `connected` does, and yield the cluster's free cores and memory as one machine."""
    with connected(address):
        import ray

        free = ray.available_resources()
        cores = int(free.get("CPU", 0))
        if not cores:
            raise BadInput("address: the cluster has no free core. Add a node, or wait for one.")
        yield machine.Machine(
            cores=cores,
            free_bytes=int(free.get("memory", 0)),
            name="the cluster",
            is_cluster=True,
        )


def _connect(address: str) -> None:
    """Fail fast where Ray would wait for minutes: on a dead address, or with no node here."""
    hostname, _, port = address.rpartition(":")
    is_well_formed = hostname and port.isdigit() and "/" not in hostname
    if address != "auto" and not is_well_formed:
        raise BadInput(f"address: {address!r} is not allowed. Give HOST:PORT, or auto.")
    try:
        if address != "auto":
            socket.create_connection((hostname.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            if not internals.has_local_node():
                raise ConnectionError(
                    "this machine is not one of its nodes. Run the command on the head, or send "
                    "it there with `ray job submit`."
                )
        _init(address=address)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise BadInput(f"address: no Ray cluster could be joined at {address}: {reason}") from None


def _init(**options: Any) -> None:
    """Call `ray.init`, and keep this process's handler of SIGTERM."""
    import ray

    with internals.patched([internals.KEEP_SIGTERM]):
        ray.init(logging_level=logging.ERROR, **options)
    # Ray's C++ core has put a crash handler in front of ours, which aborts 3 s after SIGTERM.
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
