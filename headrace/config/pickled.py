"""A Python function given where a setting takes the name of one."""

import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


class Pickled(str):
    """A function's name, which carries the pickled function.

    Only the name is stored in the run folder. The function goes to the run's own processes.
    """

    uses_x64 = False  # the program had turned on JAX's 64-bit numbers
    data: bytes
    folder: Path  # where the modules and assets that it uses are looked for

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Pickled":
        import cloudpickle

        module = sys.modules.get(getattr(function, "__module__", ""))
        pickled = cls(_name(function, module))
        try:
            pickled.data = cloudpickle.dumps(function)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise ValueError(f"It cannot be sent to other processes: {error}.") from None
        pickled.folder = import_root(module) or Path.cwd()
        pickled.uses_x64 = "jax" in sys.modules and sys.modules["jax"].config.jax_enable_x64
        return pickled

    def load(self) -> Any:
        return pickle.loads(self.data)


def _name(function: Callable[..., Any], module: ModuleType | None) -> str:
    """`module:name` if the function can be imported under that name, and otherwise `<name>`."""
    name = getattr(function, "__qualname__", type(function).__name__)
    if module and module.__name__ != "__main__" and getattr(module, name, None) is function:
        return f"{module.__name__}:{name}"
    last_part = name.rpartition(".")[2].strip("<>")
    return f"<{last_part}>"


def import_root(module: ModuleType | None) -> Path | None:
    """The folder on `sys.path` that a module was found in, if it has a file."""
    if module is None:
        return None
    try:
        path = Path(inspect.getfile(module)).resolve()
    except (TypeError, OSError):
        return None
    depth = module.__name__.count(".")
    if path.stem == "__init__":
        depth += 1
    return path.parents[depth]
