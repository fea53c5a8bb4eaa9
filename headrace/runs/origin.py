"""What a run was trained on: library versions and the env's source, and how they have changed."""

import difflib
import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple

from headrace.runs import folder, store
from headrace.runs.store import Place

_LIBRARIES = (
    *("headrace", "jax", "flax", "optax", "numpy", "ray"),
    *("brax", "mujoco", "playground", "gymnasium"),
)
_SHOWN_LINES = 12


class Origin(NamedTuple):
    versions: dict[str, str]
    sources: dict[str, str]  # the text of the user's modules, by file name
    trace: str | None  # a digest of the env's reset and step, with its model's numbers
    row: dict[str, list[int]]  # the shape of each field in replay


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _records(run: Place) -> list[dict[str, Any]]:
    return folder.read_json(run / folder.ORIGIN, [])


def latest(run: Place) -> Origin | None:
    if not (records := _records(run)):
        return None
    record, sources = records[-1], {}
    root = run / folder.SOURCE / str(len(records) - 1)
    for name in store.names(root):
        if name in record["sources"]:
            sources[name] = store.read(root / name).decode(errors="replace")
    return Origin(record["versions"], sources, record["trace"], record["row"])


def record(run: Place, origin: Origin, env_steps: int) -> None:
    """Earlier records stay, so that every part of the run has its own."""
    if origin != latest(run):
        records = _records(run)
        for name, text in origin.sources.items():
            store.write(run / folder.SOURCE / str(len(records)) / name, text.encode())
        entry = origin._asdict() | {"sources": list(origin.sources), "from_env_steps": env_steps}
        folder.write_json(run / folder.ORIGIN, [*records, entry])


def differences(then: Origin, now: Origin) -> Iterator[str]:
    for name in sorted(then.versions.keys() & now.versions.keys()):
        if then.versions[name] != now.versions[name]:
            yield f"{name} was {then.versions[name]}, and is {now.versions[name]}."
    edited = [name for name, text in then.sources.items() if now.sources.get(name, text) != text]
    for name in edited:
        old, new = (origin.sources[name].splitlines() for origin in (then, now))
        lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
        more = [f"and {len(lines) - _SHOWN_LINES} more lines"] * (len(lines) > _SHOWN_LINES)
        yield "\n    ".join([f"{name} has changed:", *lines[:_SHOWN_LINES], *more])
    # Another JAX traces the same env in another way.
    if then.trace != now.trace and not edited and then.versions["jax"] == now.versions["jax"]:
        yield "The env computes something else than it did: its model, data or arguments differ."
