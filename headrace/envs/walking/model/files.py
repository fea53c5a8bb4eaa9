"""Lists the files that a model is made from."""

import os
from pathlib import Path

import mujoco

from headrace.envs.opened_files import with_includes


def files_of(model: Path) -> set[Path]:
    """The model, its includes, and the meshes, height fields, skins and textures that they name."""
    spec = mujoco.MjSpec.from_file(str(model))
    named = [Path(spec.meshdir, each.file) for each in (*spec.meshes, *spec.hfields, *spec.skins)]
    for texture in spec.textures:
        named += [Path(spec.texturedir, file) for file in (texture.file, *texture.cubefiles)]
    if spec.strippath:
        named += [Path(spec.meshdir, file.name) for file in named]
    texts = with_includes(model)
    # `with_includes` follows links, and a worker has none, so each file goes by the model's path.
    real_folder = model.parent.resolve()
    own = [os.path.relpath(text, real_folder) for text in texts - {model}]
    folders = {Path(), *(Path(text).parent for text in own)}
    candidates = [*map(Path, own), *(folder / file for folder in folders for file in named)]
    paths = {Path(os.path.normpath(model.parent / each)) for each in candidates}
    return {model, *filter(Path.is_file, paths)}
