"""Kernels and their verdict on disk. A cache that is damaged or out of reach only costs time."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import filelock
import llvmlite

from headrace.core.errors import UnsupportedOperation
from headrace.lanes import machine
from headrace.lanes.frames import Leaf
from headrace.lanes.kernel import Kernel
from headrace.system.files import cache_folder, read_checked, write_checked

if TYPE_CHECKING:
    from headrace.lanes.program import Program

LOCK_SECONDS = 180.0  # after this long, a process stops waiting and does the work itself


@dataclass(frozen=True)
class Build:
    """Kernels that were compiled together and are checked together."""

    key: str
    target: machine.Target
    kernels: dict[str, Kernel]
    checked: bool = False
    mismatch: str | None = None


def build(
    programs: Mapping[str, "Program"], report: Callable[[str], None] = lambda phase: None
) -> Build:
    """The programs' kernels for this CPU, from the cache or newly compiled."""
    target = machine.host()
    digests = {name: program.code_digest for name, program in programs.items()}
    identity = (digests, target, llvmlite.__version__, _compiler_digest())
    key = hashlib.sha256(repr(identity).encode()).hexdigest()
    numbers = {name: program.tunables.numbers.tobytes() for name, program in programs.items()}
    try:
        found = _read_or_compile(key, numbers, programs, target, report)
        for kernel in found.kernels.values():
            _ = kernel.function  # linked now, while XLA can still stand in
    except UnsupportedOperation:
        raise
    except RuntimeError as error:  # llvmlite's only kind
        cause = str(error).strip().partition("\n")[0]
        raise UnsupportedOperation(
            f"a kernel that LLVM could not build or link ({cause})"
        ) from error
    return found


def _read_or_compile(
    key: str,
    numbers: Mapping[str, bytes],
    programs: Mapping[str, "Program"],
    target: machine.Target,
    report: Callable[[str], None],
) -> Build:
    # Looking before locking lets a run start while another process holds the lock for the check.
    if found := _read(key, numbers):
        return found
    with _lock(key):
        if found := _read(key, numbers):
            return found
        kernels = {
            name: program.compile(target, lambda phase: report(f"{phase} for {name}"))  # noqa: B023
            for name, program in programs.items()
        }
        return _write(Build(key, target, kernels))


def verify(unchecked: Build, check: Callable[[], str | None]) -> Build:
    """The build with its verdict. `check` returns what is wrong, and runs once for each key."""
    if unchecked.checked:
        return unchecked
    with _lock(unchecked.key):
        numbers = {name: kernel.numbers for name, kernel in unchecked.kernels.items()}
        found = _read(unchecked.key, numbers)
        if found and found.checked:
            return found
        return _write(replace(unchecked, checked=True, mismatch=check()))


@cache
def _compiler_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _path(key: str) -> Path:
    return cache_folder("kernels") / key


@contextmanager
def _lock(key: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # a timeout is one
            path = _path(key).with_suffix(".lock")
            stack.enter_context(filelock.FileLock(path, timeout=LOCK_SECONDS))
        yield


def _write(entry: Build) -> Build:
    body = json.dumps(asdict(entry), default=lambda code: base64.b64encode(code).decode()).encode()
    with suppress(OSError):
        write_checked(_path(entry.key), body)
    return entry


def _read(key: str, numbers: Mapping[str, bytes]) -> Build | None:
    """The stored code, with these tunable numbers in place of those that it was built with."""
    try:
        body = read_checked(_path(key))
    except OSError:
        return None
    if body is None or (entry := json.loads(body))["key"] != key:
        return None
    for name, kernel in entry["kernels"].items():
        for side in ("inputs", "outputs"):
            kernel[side] = tuple(Leaf(tuple(shape), dtype) for shape, dtype in kernel[side])
        if entry["mismatch"] and base64.b64decode(kernel["numbers"]) != numbers[name]:
            entry |= {"checked": False, "mismatch": None}  # the edit may have mended it
        code = base64.b64decode(kernel["code"])
        entry["kernels"][name] = Kernel(**kernel | {"code": code, "numbers": numbers[name]})
    return Build(**entry | {"target": machine.Target(**entry["target"])})
