"""Caches kernels and the verdict of their check on disk.

A cache that is damaged or cannot be reached only costs time: the kernels are compiled again.
"""

import base64
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import llvmlite

from headrace.core.errors import UnsupportedOperation
from headrace.lanes import machine
from headrace.lanes.frames import Leaf
from headrace.lanes.kernel import Kernel
from headrace.system.files import cache_folder, read_checked, write_checked

if TYPE_CHECKING:  # it imports JAX, and an actor that only loads a `Build` must not
    from headrace.lanes.program import Program

_LOCK_SECONDS = 180.0
_DUMP_VARIABLE = "HEADRACE_DUMP_IR"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Build:
    """Kernels that were compiled together and are checked together."""

    key: str  # the name of the cache entry
    target: machine.Target
    kernels: dict[str, Kernel]
    checked: bool = False
    mismatch: str | None = None  # how the check failed, if it did


def build(
    programs: Mapping[str, "Program"],
    report: Callable[[str], None] = lambda phase: None,
    *,
    target: machine.Target | None = None,
    lock_seconds: float = _LOCK_SECONDS,
) -> Build:
    """Reads the programs' kernels from the cache, or compiles and stores them. Links them too.

    The target is this machine's CPU by default. If another process is compiling the same programs,
    this one waits up to `lock_seconds` for it, and then compiles them itself.

    If the variable `HEADRACE_DUMP_IR` names a folder, each program's IR is first written there.
    """
    target = target or machine.native_target()
    if folder := os.environ.get(_DUMP_VARIABLE):
        _dump_ir(programs, target, Path(folder))
    try:
        result = _read_or_compile(programs, target, report, lock_seconds)
        for kernel in result.kernels.values():
            _ = kernel.function  # link now, while the caller can still fall back to XLA
    except UnsupportedOperation:
        raise
    except RuntimeError as error:  # the only exception that llvmlite raises
        cause = str(error).strip().partition("\n")[0]
        raise UnsupportedOperation(
            f"a kernel that LLVM could not build or link ({cause})"
        ) from error
    return result


def verify(unchecked: Build, check: Callable[[], str | None]) -> Build:
    """Returns the build with its verdict, and runs `check` only if none is cached.

    `check` returns a description of the mismatch, or None if the kernels pass.
    """
    if unchecked.checked:
        return unchecked
    with _lock(unchecked.key, _LOCK_SECONDS):
        numbers = {name: kernel.numbers for name, kernel in unchecked.kernels.items()}
        cached = _read(unchecked.key, numbers)
        if cached and cached.checked:
            return cached
        checked = replace(unchecked, checked=True, mismatch=check())
        _write(checked)
        return checked


def _dump_ir(programs: Mapping[str, "Program"], target: machine.Target, folder: Path) -> None:
    """Writes each program's scalar IR to NAME-DIGEST.txt, and its LLVM IR to NAME-DIGEST.ll."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, program in programs.items():
            stem = f"{name}-{program.code_digest[:8]}"
            (folder / f"{stem}.txt").write_text(program.scalar_ir() + "\n")
            (folder / f"{stem}.ll").write_text(program.llvm_ir(target) + "\n")
    except OSError as error:
        logger.warning("%s: cannot write the IR to %s (%s).", _DUMP_VARIABLE, folder, error)


def _read_or_compile(
    programs: Mapping[str, "Program"],
    target: machine.Target,
    report: Callable[[str], None],
    lock_seconds: float,
) -> Build:
    def report_for(name: str, phase: str) -> None:
        report(f"{phase} for {name}")

    key = _key(programs, target)
    numbers = {name: program.tunables.numbers.tobytes() for name, program in programs.items()}
    # Reading before locking lets a run start while another process holds the lock for the check.
    if cached := _read(key, numbers):
        return cached
    with _lock(key, lock_seconds):
        if cached := _read(key, numbers):
            return cached
        kernels = {
            name: program.compile(target, partial(report_for, name))
            for name, program in programs.items()
        }
        compiled = Build(key, target, kernels)
        _write(compiled)
        return compiled


def _key(programs: Mapping[str, "Program"], target: machine.Target) -> str:
    """Hashes all that the machine code depends on."""
    sources = {name: (each.code_digest, each.thresholds) for name, each in programs.items()}
    identity = (sources, target, llvmlite.__version__, _compiler_digest())
    return hashlib.sha256(repr(identity).encode()).hexdigest()


@cache
def _compiler_digest() -> str:
    """Hashes the source of this package, with its sub-folders."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _path(key: str) -> Path:
    return cache_folder("kernels") / key


@contextmanager
def _lock(key: str, seconds: float) -> Iterator[None]:
    """Holds an entry's lock if it can be had in time. The body runs either way."""
    with ExitStack() as stack:
        with suppress(OSError):  # which includes a timeout
            path = _path(key).with_suffix(".lock")
            stack.enter_context(filelock.FileLock(path, timeout=seconds))
        yield


def _write(entry: Build) -> None:
    body = json.dumps(asdict(entry), default=lambda data: base64.b64encode(data).decode())
    with suppress(OSError):
        write_checked(_path(entry.key), body.encode())


def _read(key: str, numbers: Mapping[str, bytes]) -> Build | None:
    """The cached build, if there is one, with these tunable numbers in place of its own."""
    try:
        body = read_checked(_path(key))
    except OSError:
        return None
    if body is None:
        return None
    entry = json.loads(body)
    if entry["key"] != key:
        return None
    stored = {name: _decode_kernel(fields) for name, fields in entry["kernels"].items()}
    kernels = {name: replace(kernel, numbers=numbers[name]) for name, kernel in stored.items()}
    target = machine.Target(**entry["target"])
    if entry["mismatch"] and kernels != stored:
        return Build(key, target, kernels)  # check again: the edited numbers may pass
    return Build(key, target, kernels, entry["checked"], entry["mismatch"])


def _decode_kernel(fields: dict[str, Any]) -> Kernel:
    decoded = dict(fields)
    for name in ("code", "numbers"):
        decoded[name] = base64.b64decode(fields[name])
    for name in ("inputs", "outputs"):
        decoded[name] = tuple(Leaf(tuple(shape), dtype) for shape, dtype in fields[name])
    return Kernel(**decoded)
