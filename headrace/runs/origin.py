"""Records what a run was trained on, so that a later command can say what has changed since."""

import ast
import difflib
import hashlib
import platform
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from headrace.runs import folder, records, store
from headrace.runs.store import Place
from headrace.system.origins import AGENT_PREFIX

_OWN_LIBRARIES = ("headrace", "jax", "flax", "optax", "numpy", "ray")
_ENV_LIBRARIES = ("brax", "mujoco", "playground", "gymnasium")
_SHOWN_LINES = 12  # of each file's diff


@dataclass(frozen=True)
class Origin:
    """The libraries and the env of a run. The field names are keys of resume/origin.json."""

    versions: dict[str, str]
    sources: dict[str, str]  # the text of the user's modules and models, by file name
    trace: str | None  # a digest of the env's reset and step, with its model's numbers
    row: dict[str, list[int]]  # the shape of each field of a row in replay
    # Older records lack these two.
    digests: dict[str, str] = field(default_factory=dict)  # of the other files that the env reads
    env_args: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Entry:
    """One record of resume/origin.json. Its texts are in resume/source/."""

    origin: Origin  # with no `sources`
    from_env_steps: int
    sources: list[str]
    sha256: dict[str, str]  # of each of those. Older records have none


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
    return _read(run, stored, len(stored) - 1, warn)


def at(run: Place, env_steps: int, warn: Callable[[str], None]) -> Origin | None:
    """The origin that held when the checkpoint at `env_steps` was taken."""
    stored = _records(run)
    begun = [
        index
        for index, entry in enumerate(map(_parse, stored))
        if entry is None or entry.from_env_steps < env_steps
    ]
    return _read(run, stored, max(begun, default=0), warn)


def _read(run: Place, stored: list[Any], index: int, warn: Callable[[str], None]) -> Origin | None:
    entry = _parse(stored[index]) if stored else None
    if entry is None:
        if stored or store.exists(run / folder.ORIGIN):
            warn(f"{run / folder.ORIGIN} is damaged, so changes to the env are not known.")
        return None
    sources = {}
    for name in entry.sources:
        file = _source_folder(run, index) / name
        text = _read_source(file, entry.sha256.get(name))
        if text is None:
            warn(f"{file} is damaged, so changes to {name} are not known.")
        else:
            sources[name] = text
    return replace(entry.origin, sources=sources)


def _read_source(file: Place, sha256: str | None) -> str | None:
    """None if the copy is missing, or is not what was written."""
    with suppress(FileNotFoundError):
        data = store.read(file)
        if sha256 in (None, hashlib.sha256(data).hexdigest()):
            return data.decode(errors="replace")
    return None


def record(run: Place, origin: Origin, env_steps: int) -> None:
    """Adds a record that holds from `env_steps` on, if the origin has changed. Old ones stay."""
    if origin == latest(run):
        return
    stored = _records(run)
    sha256 = {}
    for name, text in origin.sources.items():
        store.write(_source_folder(run, len(stored)) / name, text.encode())
        sha256[name] = hashlib.sha256(text.encode()).hexdigest()
    fields = asdict(origin) | {"sources": list(origin.sources), "sha256": sha256}
    del fields["versions"]  # only what tells one task from another is sealed
    entry = {"versions": origin.versions} | records.sealed(fields | {"from_env_steps": env_steps})
    folder.write_json(run / folder.ORIGIN, [*stored, entry])


def differences(old: Origin, new: Origin) -> Iterator[str]:
    """A message for each library or file that has changed."""
    for name in sorted(old.versions.keys() & new.versions.keys()):
        if old.versions[name] != new.versions[name]:
            yield f"{name} was {old.versions[name]}, and is {new.versions[name]}."
    edited = [name for name, text in old.sources.items() if new.sources.get(name, text) != text]
    for name in edited:
        yield _describe_edit(name, old.sources[name], new.sources[name])
    other_data = [name for name, was in old.digests.items() if new.digests.get(name, was) != was]
    for name in other_data:
        yield f"{name} has changed."
    is_explained = other_data or any(not name.startswith(AGENT_PREFIX) for name in edited)
    if _traces_differ(old, new) and not is_explained:
        yield "The env computes something else than it did: its model, data or arguments differ."


def have_same_trace(old: Origin, new: Origin) -> bool:
    """Whether both envs are known to compute the same, whatever else differs."""
    return old.trace is not None and old.trace == new.trace


def have_other_contents(old: Origin, new: Origin) -> bool:
    """Whether the env's code, model or data has changed. Comments and file names do not count."""
    if _traces_differ(old, new):
        return True
    before = _contents(old)
    after = _contents(new)
    return bool(before - after and after - before)


def _traces_differ(old: Origin, new: Origin) -> bool:
    """Another version of JAX traces the same env in another way, so that tells nothing."""
    is_same_jax = old.versions.get("jax") == new.versions.get("jax")
    return is_same_jax and old.trace is not None and old.trace != new.trace


def _contents(origin: Origin) -> set[str]:
    texts = {
        _syntax(text) if name.endswith(".py") else text
        for name, text in origin.sources.items()
        if not name.startswith(AGENT_PREFIX)
    }
    return texts | set(origin.digests.values())


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(source))
    except (SyntaxError, ValueError):  # the run's copy is damaged
        return source


def _describe_edit(name: str, old_text: str, new_text: str) -> str:
    diff = difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), n=0, lineterm="")
    changes = list(diff)[2:]  # without the two lines that name the files
    lines = [f"{name.removeprefix(AGENT_PREFIX)} has changed:", *changes[:_SHOWN_LINES]]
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


def _parse(stored: object) -> _Entry | None:
    """None if the record is damaged."""
    with suppress(KeyError, records.Damaged):
        rest = dict(records.parse(dict, stored))
        stored_versions = rest.pop("versions")
        fields = records.unsealed(rest)
        from_env_steps = records.parse(int, fields.pop("from_env_steps"))
        sources = records.parse(list[str], fields.pop("sources"))
        sha256 = records.parse(dict[str, str], fields.pop("sha256", {}))
        origin = records.parse(Origin, fields | {"versions": stored_versions, "sources": {}})
        return _Entry(origin, from_env_steps, sources, sha256)
    return None


def _source_folder(run: Place, record_index: int) -> Place:
    return run / folder.SOURCE / str(record_index)
