"""Names the part of a MuJoCo model that made MJX run code which lanes cannot compile."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mujoco import MjModel

_MOST_NAMES = 5


class _Collider(NamedTuple):
    marker: str  # a word in the names of MJX's functions or files for it
    geom_types: tuple[str, ...]  # the members of `mjtGeom` that lead there
    description: str


_COLLIDERS = (
    _Collider("hfield", ("mjGEOM_HFIELD",), "height field"),
    _Collider("collision_sdf", ("mjGEOM_ELLIPSOID", "mjGEOM_CYLINDER"), "ellipsoid or cylinder"),
    _Collider("collision_convex", ("mjGEOM_MESH", "mjGEOM_BOX"), "mesh or box"),
)


def explain(model: "MjModel | None", places: Sequence[str]) -> str:
    """A clause to add to the compiler's refusal, or "". `places` are the calls that led to it."""
    if model is None:
        return ""
    for collider in _COLLIDERS:
        if any(collider.marker in place for place in places):
            names = ", ".join(_colliding_geoms(model, collider.geom_types)[:_MOST_NAMES])
            return f"; it comes from collisions with the {collider.description} ({names})"
    if any("mjx" in place for place in places):
        return f"; the model has {model.nv} degrees of freedom and {model.ngeom} geoms"
    return ""


def _colliding_geoms(model: "MjModel", geom_types: Sequence[str]) -> list[str]:
    import mujoco

    codes = [int(getattr(mujoco.mjtGeom, name)) for name in geom_types]
    geoms = [model.geom(n) for n in range(model.ngeom) if model.geom_type[n] in codes]
    colliding = [geom for geom in geoms if geom.contype[0] or geom.conaffinity[0]]
    return [geom.name or f"geom {geom.id}" for geom in colliding]
