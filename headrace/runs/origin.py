"""Records what a run was trained on, so that a resume can say what has changed since."""

import difflib
import platform
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeGuard

from headrace.runs import folder, records, store
from headrace.runs.store import Place

_OWN_LIBRARIES = ("headrace", "jax", "flax", "optax", "numpy", "ray")
_ENV_LIBRARIES = ("brax", "mujoco", "playground", "gymnasium")
_SHOWN_LINES = 12  # of each file's diff


@dataclass(frozen=True)
class Origin:
    """The libraries and the env of a run. The field names are keys of resume/origin.json."""

    versions: dict[str, str]
    sources: dict[str, str]  # the text of the user's modules, by file name
    trace: str | None  # a digest of the env's reset and step, with its model's numbers
    row: dict[str, list[int]]  # the shape of each field of a row in replay


def versions() -> dict[str, str]:
    """The versions of Python and of the installed libraries that can change a result."""
    found = {"python": platform.python_version()}
    for name in _OWN_LIBRARIES + _ENV_LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def latest(run: Place, warn: Callable[[str], None] = lambda text: None) -> Origin | None:
    """The origin of the run's most recent part. None before format 3, or if it is damaged."""
    stored = _records(run)
    last = stored[-1] if stored else None
    if not _is_sound(last):
        if store.exists(run / folder.ORIGIN):
            warn(f"{run / folder.ORIGIN} is damaged, so changes to the env are not known.")
        return None
    root = _source_folder(run, len(stored) - 1)
    sources = {
        name: store.read(root / name).decode(errors="replace")
        for name in store.names(root)
        if name in last["sources"]
    }
    return Origin(last["versions"], sources, last["trace"], last["row"])


def record(run: Place, origin: Origin, env_steps: int) -> None:
    """Adds a record that holds from `env_steps` on, if the origin has changed. Old ones stay."""
    if origin == latest(run):
        return
    stored = _records(run)
    for name, text in origin.sources.items():
        store.write(_source_folder(run, len(stored)) / name, text.encode())
    entry = asdict(origin) | {"sources": list(origin.sources), "from_env_steps": env_steps}
    folder.write_json(run / folder.ORIGIN, [*stored, entry])


def differences(old: Origin, new: Origin) -> Iterator[str]:
    """A message for each library or source file that has changed."""
    for name in sorted(old.versions.keys() & new.versions.keys()):
        if old.versions[name] != new.versions[name]:
            yield f"{name} was {old.versions[name]}, and is {new.versions[name]}."
    edited = [name for name, text in old.sources.items() if new.sources.get(name, text) != text]
    for name in edited:
        yield _describe_edit(name, old.sources[name], new.sources[name])
    # Another version of JAX traces the same env in another way.
    if old.trace != new.trace and not edited and old.versions.get("jax") == new.versions["jax"]:
        yield "The env computes something else than it did: its model, data or arguments differ."


def _describe_edit(name: str, old_text: str, new_text: str) -> str:
    diff = difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), n=0, lineterm="")
    changes = list(diff)[2:]  # without the two lines that name the files
    lines = [f"{name} has changed:", *changes[:_SHOWN_LINES]]
    if len(changes) > _SHOWN_LINES:
        lines.append(f"and {len(changes) - _SHOWN_LINES} more lines")
    return "\n    ".join(lines)


def _records(run: Place) -> list[Any]:
    """None stands for each record that is lost, so that its copy of the source is kept."""
    stored = folder.read_json(run / folder.ORIGIN)
    if isinstance(stored, list):
        return stored
    numbers = [int(name) for name in store.names(run / folder.SOURCE) if name.isdecimal()]
    return [None] * (max(numbers, default=-1) + 1)


def _is_sound(stored: object) -> TypeGuard[dict[str, Any]]:
    try:
        fields = dict(records.parse(dict, stored))
        del fields["from_env_steps"]
        records.parse(list[str], fields["sources"])
        records.parse(Origin, fields | {"sources": {}})
    except (KeyError, records.Damaged):
        return False
    return True


def _source_folder(run: Place, record_index: int) -> Place:
    return run / folder.SOURCE / str(record_index)
