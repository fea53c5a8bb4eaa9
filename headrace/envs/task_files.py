"""The user's files that a task is made from: its modules, its models, and the data that it reads.

`recording` finds them for a run's record. `as_recorded` holds a role's later load to that record.
"""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from headrace.config.declaration import Mark
from headrace.config.settings import Settings, TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat, opened_files, sources
from headrace.envs.opened_files import MODEL_SUFFIXES
from headrace.envs.sources import user_modules
from headrace.envs.sources.code_folders import code_folders
from headrace.envs.sources.user_modules import CodeFolder, name_within
from headrace.system.origins import AGENT_PREFIX, is_users_file

logger = logging.getLogger(__name__)

_LARGEST_HASHED_BYTES = 10**8
_CODE_SUFFIXES = (".py", ".pyc")

_is_loading: ContextVar[bool] = ContextVar("is_loading", default=False)
_recorded_texts: ContextVar[Mapping[str, str] | None] = ContextVar("recorded_texts", default=None)


@dataclass
class TaskFiles:
    """Both are by file name."""

    texts: dict[str, str] = field(default_factory=dict)  # of its own modules and its models
    digests: dict[str, str] = field(default_factory=dict)  # of data, and of modules from elsewhere


@contextmanager
def loading(settings: TaskSettings) -> Iterator[None]:
    """The context of every load of a task, in which the user's modules are its own and are new."""
    if _is_loading.get():
        yield
        return
    recorded = _recorded_texts.get() or {}
    models = [name for name in recorded if not name.endswith(".py")]
    if not models:
        with _importing(settings, _users_folders(settings)):
            yield
        return
    with recording(settings) as files:
        yield
    for name in models:
        if files.texts.get(name, recorded[name]) != recorded[name]:
            raise BadInput(
                f"env: {name} was edited while the run trained, and a role that started since "
                "would play another model. Resume the run, with the old file or the new one."
            )


@contextmanager
def recording(settings: TaskSettings) -> Iterator[TaskFiles]:
    """A context to load a task in. What it yields is filled in once the load has succeeded."""
    files = TaskFiles()
    folders = _users_folders(settings)
    named_files = set(_files_named_in(settings.env_args))
    if model := sources.model_file(settings.env):
        named_files.add(model.expanduser().resolve())
    if not (folders or named_files):
        yield files
        return
    with _importing(settings, folders):
        with opened_files.watching() as opened:
            yield files
        if folders:
            _add_modules(files, folders)
    used = {file.resolve() for file in opened if is_users_file(str(file))}
    _add_models_and_data(files, folders, used | named_files, named_files)


@contextmanager
def loading_agent(settings: Settings) -> Iterator[dict[str, str]]:
    """The context to load a user's algorithm and networks in. It yields their modules' texts.

    The env's folders stay in reach, for an import inside one of its functions.
    """
    own = code_folders(settings, Mark.AGENT_CODE)
    folders = [folder for folder in own if is_users_file(str(folder.path))]
    recorded = _recorded_texts.get() or {}
    pinned = {
        name.removeprefix(AGENT_PREFIX): text
        for name, text in recorded.items()
        if name.startswith(AGENT_PREFIX)
    }
    texts: dict[str, str] = {}
    with user_modules.importing([*folders, *_users_folders(settings)], pinned):
        yield texts
        files = TaskFiles()
        _add_modules(files, folders)
    texts.update((AGENT_PREFIX + name, text) for name, text in files.texts.items())


@contextmanager
def as_recorded(texts: Mapping[str, str]) -> Iterator[None]:
    """In here, a load runs modules from these texts, and refuses a model that differs from them."""
    token = _recorded_texts.set(texts)
    try:
        yield
    finally:
        _recorded_texts.reset(token)


@contextmanager
def _importing(settings: TaskSettings, folders: list[CodeFolder]) -> Iterator[None]:
    if sources.source_of(settings.env).uses_jax:
        compat.import_brax()  # now, so that MuJoCo can be watched, and neither counts as the task's
    with ExitStack() as stack:
        stack.callback(_is_loading.reset, _is_loading.set(True))
        if folders:
            stack.enter_context(user_modules.importing(folders, _recorded_texts.get() or {}))
        yield


def _users_folders(settings: TaskSettings) -> list[CodeFolder]:
    folders = code_folders(sources.locate(settings))
    return [folder for folder in folders if is_users_file(str(folder.path))]


def _files_named_in(value: object) -> Iterator[Path]:
    """The files whose paths are among the values of `env_args`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _files_named_in(item)
    elif isinstance(value, str) and Path(value).suffix and os.path.isfile(value):
        yield Path(value).resolve()


def _add_modules(files: TaskFiles, folders: list[CodeFolder]) -> None:
    is_from_program = not all(folder.is_named for folder in folders)
    for module_name, module in user_modules.imported().items():
        name = name_within(folders, module.file)
        is_program = module_name == "__main__"
        if name is None:
            if module.by_headrace and module.text is not None:
                files.digests[f"{module_name}.py"] = hashlib.sha256(
                    module.text.encode()
                ).hexdigest()
        elif is_from_program or not is_program:
            if module.text is not None:
                files.texts[name] = module.text
            if is_from_program and not (is_program or module.by_headrace) and module.is_outdated:
                logger.warning(
                    f"{module.file} has been edited since this program imported it, so its old "
                    "code runs. Reload it, or name the env as file.py:factory."
                )


def _add_models_and_data(
    files: TaskFiles, folders: list[CodeFolder], used: set[Path], named_files: set[Path]
) -> None:
    """A model is copied wherever it lies. Data may be large or private, so it gets a digest."""
    models = set()
    for file in used:
        if file.suffix.lower() in MODEL_SUFFIXES:
            models |= opened_files.with_includes(file)
    for file in sorted(models):
        with suppress(OSError):
            files.texts[_free_name(file, folders, files.texts)] = file.read_text("utf-8", "replace")
    for file in sorted(used - models):
        if (file in named_files or _is_own_data(file, folders)) and file.is_file():
            with suppress(OSError):
                files.digests[_free_name(file, folders, files.digests)] = _digest(file)


def _is_own_data(file: Path, folders: list[CodeFolder]) -> bool:
    """Caches are in hidden folders, and the system's own files have no suffix."""
    if not file.suffix or file.suffix in _CODE_SUFFIXES:
        return False
    inside = [file.relative_to(each.path) for each in folders if file.is_relative_to(each.path)]
    return bool(inside) and not any(part.startswith(".") for part in inside[0].parts)


def _free_name(file: Path, folders: list[CodeFolder], taken: Iterable[str]) -> str:
    name = name_within(folders, file) or file.name
    return f"{file.parent.name}.{name}" if name in taken else name


def _digest(file: Path) -> str:
    """A file that would take long to hash is known by its size."""
    size = file.stat().st_size
    if size > _LARGEST_HASHED_BYTES:
        return f"{size} bytes"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
