"""Which part of a MuJoCo model made MJX run code that lanes cannot compile."""

from collections.abc import Sequence
from typing import Any

# A word in the name of an MJX function or file, the geom types that lead there, and their name.
_GEOMS = (
    ("hfield", ("mjGEOM_HFIELD",), "height field"),
    ("collision_sdf", ("mjGEOM_ELLIPSOID", "mjGEOM_CYLINDER"), "ellipsoid or cylinder"),
    ("collision_convex", ("mjGEOM_MESH", "mjGEOM_BOX"), "mesh or box"),
)


def culprit(env: Any, places: Sequence[str]) -> str:
    """A clause that names the part, or nothing. `places` are the calls that led to the refusal."""
    model = getattr(env, "mj_model", None) or getattr(getattr(env, "sys", None), "mj_model", None)
    if model is None:
        return ""
    import mujoco

    for word, types, what in _GEOMS:
        if any(word in place for place in places):
            codes = [int(getattr(mujoco.mjtGeom, name)) for name in types]
            geoms = [model.geom(n) for n in range(model.ngeom) if model.geom_type[n] in codes]
            names = [g.name or f"geom {g.id}" for g in geoms if g.contype[0] or g.conaffinity[0]]
            return f"; it comes from collisions with the {what} ({', '.join(names[:5])})"
    if any("mjx" in place for place in places):
        return f"; the model has {model.nv} degrees of freedom and {model.ngeom} geoms"
    return ""
