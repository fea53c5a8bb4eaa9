"""Takes a user's code, with the modules and assets beside it, to nodes that share no disk."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headrace.config.declaration import Mark
from headrace.config.pickled import CodeName
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.envs.sources.code_folders import code_folders, code_names
from headrace.system.origins import is_users_file

MAX_BYTES = 500 * 10**6
SUFFIXES = {
    *(".py", ".xml", ".urdf", ".mjb", ".json", ".toml", ".yaml", ".yml", ".txt", ".csv"),
    *(".stl", ".obj", ".mtl", ".msh", ".skn", ".png", ".ktx", ".bin", ".npy", ".npz"),
}
_VENV_OR_RUN_FILES = {"pyvenv.cfg", "run.json"}
_CODE = Mark.USER_CODE | Mark.AGENT_CODE


@dataclass(frozen=True)
class CodeBundle:
    """The user's files, as they travel to a worker."""

    files: dict[Path, bytes]  # by their full path on the driver
    import_roots: list[Path]
    cwd: Path

    def unpack(self, settings: Settings, scratch: Path) -> Settings:
        """Rebuild the driver's paths under `scratch`, and move this process there.

        Returns the settings with their paths pointing to the copies.
        """

        def moved(path: Path) -> Path:
            return scratch.joinpath(*path.parts[1:])

        for path, data in self.files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(data)
        moved(self.cwd).mkdir(parents=True, exist_ok=True)
        os.chdir(moved(self.cwd))
        sys.path[:0] = [str(moved(root)) for root in self.import_roots]
        changes: dict[str, Any] = {}
        for setting, module_or_file, function, prefix in code_names(settings, _CODE):
            if module_or_file.endswith(".py"):
                changes[setting] = CodeName(f"{prefix}{moved(Path(module_or_file))}:{function}")
                changes[setting].description = getattr(
                    getattr(settings, setting), "description", None
                )
        model = sources.model_file(settings.env)
        if model in self.files:
            changes["env"] = settings.env.removesuffix(str(model)) + str(moved(model))
        return replace(settings, **changes)


def pack(settings: Settings, max_bytes: int = MAX_BYTES) -> CodeBundle | None:
    """Read the user's code and assets. None if all of it is built in or installed."""
    files: dict[Path, bytes] = {}
    import_roots = []
    total_bytes = 0
    for folder, import_root, _ in code_folders(settings, _CODE):
        if not is_users_file(str(folder)):
            continue
        import_roots.append(import_root)
        for path in _files_to_send(folder):
            if path in files:
                continue
            total_bytes += path.stat().st_size
            if total_bytes > max_bytes:
                raise BadInput(
                    f"env: {folder} holds over {max_bytes // 10**6} MB of code and assets to "
                    "send to the cluster. Give the env a folder of its own."
                )
            files[path] = path.read_bytes()
    if model := sources.model_file(settings.env):
        files |= _read_model(model, max_bytes - total_bytes)
    return CodeBundle(files, import_roots, Path.cwd()) if import_roots or files else None


def _read_model(model: Path, max_bytes: int) -> dict[Path, bytes]:
    """A robot's file, and only what it names, wherever that lies."""
    from headrace.envs.walking.model.files import files_of

    paths = files_of(model)
    if sum(path.stat().st_size for path in paths) > max_bytes:
        raise BadInput(
            f"env: {model} and its meshes are over the {MAX_BYTES // 10**6} MB that are sent to "
            "a cluster. Give it coarser meshes."
        )
    return {path: path.read_bytes() for path in paths}


def _files_to_send(root: Path) -> Iterator[Path]:
    """The code and assets under `root`, without hidden files, venvs and run folders."""
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if folder != str(root) and _VENV_OR_RUN_FILES.intersection(names):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names:
            path = Path(folder, name)
            if path.suffix.lower() in SUFFIXES and not name.startswith(".") and path.is_file():
                yield path
