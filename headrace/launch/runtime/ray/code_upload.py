"""Takes a user's env, with the modules and assets beside it, to nodes that share no disk."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from headrace.config.pickled import Pickled
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.system.origins import is_users_file

MAX_BYTES = 500 * 10**6
SUFFIXES = {
    *(".py", ".xml", ".urdf", ".mjb", ".json", ".toml", ".yaml", ".yml", ".txt", ".csv"),
    *(".stl", ".obj", ".mtl", ".msh", ".skn", ".png", ".ktx", ".bin", ".npy", ".npz"),
}


@dataclass(frozen=True)
class CodeBundle:
    files: dict[Path, bytes]  # by their full path on the driver
    import_roots: list[Path]
    cwd: Path

    def unpack(self, settings: Settings, scratch: Path) -> Settings:
        """Rebuild the driver's paths under `scratch`, and move this process there."""

        def moved(path: Path) -> Path:
            return scratch.joinpath(*path.parts[1:])

        for path, data in self.files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            moved(path).write_bytes(data)
        moved(self.cwd).mkdir(parents=True, exist_ok=True)
        os.chdir(moved(self.cwd))
        sys.path[:0] = [str(moved(root)) for root in self.import_roots]
        changes = {
            setting: f"{moved(Path(where))}:{function}"
            for setting, where, function in _named_code(settings)
            if where.endswith(".py")
        }
        return replace(settings, **changes)  # type: ignore[arg-type]


def _named_code(settings: Settings) -> Iterator[tuple[str, str, str]]:
    for setting in ("env", "randomize"):
        name = getattr(settings, setting)
        if name and not isinstance(name, Pickled) and sources.backends(name) is None:
            where, _, function = name.rpartition(":")
            yield setting, where, function


def code_folders(settings: Settings) -> Iterator[tuple[Path, Path]]:
    """Each folder to send, with the folder that imports start from."""
    for name in (settings.env, settings.randomize):
        if isinstance(name, Pickled):
            yield name.folder, name.folder
    for _, where, _ in _named_code(settings):
        if where.endswith(".py"):
            yield Path(where).parent, Path(where).parent
            continue
        top = where.partition(".")[0]
        spec = importlib.machinery.PathFinder.find_spec(top, [*sys.path, os.getcwd()])
        if spec := spec or importlib.util.find_spec(top):
            for package in spec.submodule_search_locations or ():
                yield Path(package).resolve(), Path(package).resolve().parent
            if spec.submodule_search_locations is None and spec.has_location:
                yield (folder := Path(str(spec.origin)).resolve().parent), folder


def pack(settings: Settings) -> CodeBundle | None:
    """None if the env is built in or installed. Hidden folders, venvs and runs are left out."""
    places = [
        (folder, root) for folder, root in code_folders(settings) if is_users_file(str(folder))
    ]
    files: dict[Path, bytes] = {}
    size = 0
    for folder, _ in places:
        for where, folders, names in os.walk(folder, followlinks=True):
            is_other_matter = {"pyvenv.cfg", "run.json"} & set(names) and where != str(folder)
            folders[:] = [] if is_other_matter else [f for f in folders if not f.startswith(".")]
            for path in () if is_other_matter else (Path(where, name) for name in names):
                wanted = path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
                if wanted and path not in files and path.is_file():
                    if (size := size + path.stat().st_size) > MAX_BYTES:
                        raise BadInput(
                            f"env: {folder} holds over {MAX_BYTES // 10**6} MB of code and assets "
                            "to send to the cluster. Give the env a folder of its own."
                        )
                    files[path] = path.read_bytes()
    return CodeBundle(files, [root for _, root in places], Path.cwd()) if places else None
