"""A Python function given where a setting takes the name of one."""

import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Pickled(str):
    """Its text is what gets stored. The function itself goes only to the run's own processes."""

    data: bytes
    folder: Path  # where the modules and assets that it uses are looked for

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Pickled":
        import cloudpickle

        module = sys.modules.get(getattr(function, "__module__", ""))
        name = getattr(function, "__qualname__", type(function).__name__)
        importable = module is not None and module.__name__ != "__main__"
        if module is not None and importable and getattr(module, name, None) is function:
            pickled = cls(f"{module.__name__}:{name}")
        else:
            pickled = cls(f"<{name.rpartition('.')[2].strip('<>')}>")
        try:
            pickled.data = cloudpickle.dumps(function)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise ValueError(f"It cannot be sent to other processes: {error}.") from None
        pickled.folder = import_root(module) or Path.cwd()
        return pickled

    def load(self) -> Any:
        return pickle.loads(self.data)


def import_root(module: Any) -> Path | None:
    """The folder on `sys.path` that a module was found in."""
    try:
        path = Path(inspect.getfile(module)).resolve()
    except (TypeError, OSError):
        return None
    return path.parents[module.__name__.count(".") + (path.stem == "__init__")]
