"""A Python function, or an env, given where a setting takes the name of a function."""

import inspect
import io
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

_PICKLING_ERRORS = (TypeError, ValueError, RuntimeError, pickle.PicklingError)


class CodeName(str):
    """The name of a user's code, which can carry what has been learned of that code."""

    description: Any = None  # of an algorithm that has been loaded: an `algorithms.Description`


class Pickled(CodeName):
    """A function's name, which carries the pickled function.

    Only the name is stored in the run folder. The function goes to the run's own processes.
    """

    uses_x64 = False  # the program had turned on JAX's 64-bit numbers
    data: bytes
    folder: Path  # where the modules and assets that it uses are looked for
    is_instance = False  # it was an env, and its function gives a new copy of that env

    @classmethod
    def of(cls, value: Any) -> "Pickled":
        import cloudpickle

        is_instance = is_env_instance(value)
        defined = type(getattr(value, "unwrapped", value)) if is_instance else value
        module = sys.modules.get(getattr(defined, "__module__", ""))
        pickled = cls(f"<{defined.__name__}>" if is_instance else _name(value, module))
        try:
            function = partial(pickle.loads, _pickled_env(value)) if is_instance else value
            pickled.data = cloudpickle.dumps(function)
        except _PICKLING_ERRORS as error:
            way_out = " Give a function that makes the env." if is_instance else ""
            raise ValueError(f"It cannot be sent to other processes: {error}.{way_out}") from None
        pickled.folder = import_root(module) or Path.cwd()
        pickled.uses_x64 = "jax" in sys.modules and sys.modules["jax"].config.jax_enable_x64
        pickled.is_instance = is_instance
        return pickled

    def load(self) -> Any:
        return pickle.loads(self.data)


def is_env_instance(value: object) -> bool:
    """Whether the value is an env that has been made, as against a class or a function."""
    return not inspect.isclass(value) and hasattr(value, "reset") and hasattr(value, "step")


def _pickled_env(env: object) -> bytes:
    """The env with all its attributes.

    Gymnasium's `EzPickle` keeps only a constructor's arguments, and would lose a later change to
    the model. So an env of that kind is pickled as a plain object, or not at all.
    """
    import cloudpickle

    class WholePickler(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            if any(base.__name__ == "EzPickle" for base in type(value).__mro__):
                return object.__new__, (type(value),), vars(value), None, None, _set_attributes
            return super().reducer_override(value)

    stream = io.BytesIO()
    WholePickler(stream).dump(env)
    return stream.getvalue()


def _set_attributes(instance: object, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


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
