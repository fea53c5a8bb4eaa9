"""Names the arrays of a nested observation, which is how it becomes the flat `Obs`.

An array's key is its path, joined with slashes: `obs["arm"]["joints"][0]` is "arm/joints/0".
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from headrace.policies.spaces import STATE, Array


def named_arrays(tree: Any, path: str = "") -> Iterator[tuple[str, Array]]:
    """Each array of one env's observation, with its key. A bare array gets the key `STATE`.

    A list whose items have one shape is a single array, as it is to NumPy. None is left out.
    """
    if tree is None:
        return
    if array_shape(tree) is not None:
        yield path or STATE, tree
        return
    for name, child in _children(tree).items():
        yield from named_arrays(child, f"{path}/{name}" if path else name)


def array_at(tree: Any, key: str) -> Array | None:
    """What a nested or flat observation holds under `key`, or None. It may be a batch."""
    children = _children(tree)
    if key in children:
        return children[key]
    for name, child in children.items():
        if key.startswith(f"{name}/"):
            found = array_at(child, key.removeprefix(f"{name}/"))
            if found is not None:
                return found
    return None


def has_named_parts(tree: Any) -> bool:
    """Whether this is a dict, a named tuple or a dataclass."""
    return isinstance(tree, Mapping) or hasattr(tree, "_asdict") or is_dataclass(tree)


def _children(tree: Any) -> dict[str, Any]:
    if isinstance(tree, Mapping):
        return {str(name): child for name, child in tree.items()}
    if hasattr(tree, "_asdict"):
        return tree._asdict()
    if is_dataclass(tree):
        return {field.name: getattr(tree, field.name) for field in fields(tree)}
    if isinstance(tree, list | tuple):
        return {str(index): child for index, child in enumerate(tree)}
    return {}


def array_shape(tree: Any) -> tuple[int, ...] | None:
    """The shape of the one array that `tree` stands for, or None if it is not one array."""
    if tree is None or has_named_parts(tree):
        return None
    if not isinstance(tree, list | tuple):
        return getattr(tree, "shape", ())
    shapes = {array_shape(item) for item in tree}
    shape = shapes.pop() if len(shapes) == 1 else None
    return None if shape is None else (len(tree), *shape)
