"""Pictures as an MP4 or a GIF that plays at the speed of the simulation."""

import importlib.util
import io
import math
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np
from PIL import Image

from headrace.core.errors import BadInput

_MOST_FRAMES_A_SECOND = 30
_GIF_COLOURS = 64


def stride(period: float) -> int:
    """Steps from one picture to the next."""
    return math.ceil(1 / (_MOST_FRAMES_A_SECOND * period) - 1e-3)


def require_mp4() -> None:
    if importlib.util.find_spec("imageio_ffmpeg") is None:
        raise BadInput(
            "out: an MP4 needs imageio-ffmpeg. In Headrace's checkout, run pip install '.[video]', "
            "or write a .gif."
        )


def mp4(pictures: Iterable[Any], seconds_each: float) -> bytes:
    # Else ffmpeg is started by a fork, which JAX warns of, and outside our process group.
    os.environ["IMAGEIO_FFMPEG_NO_PREVENT_SIGINT"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "video.mp4")
        with imageio.get_writer(
            path, fps=1 / seconds_each, macro_block_size=1, quality=7
        ) as writer:
            for picture in pictures:
                height, width = (side - side % 2 for side in picture.shape[:2])  # for H.264
                writer.append_data(np.ascontiguousarray(picture[:height, :width]))
        return path.read_bytes()


def gif(pictures: Iterable[Any], seconds_each: float) -> bytes:
    images = [
        Image.fromarray(picture).quantize(_GIF_COLOURS, Image.Quantize.MAXCOVERAGE)
        for picture in pictures
    ]
    # A GIF counts in hundredths of a second, so each frame makes up the rounding of the last.
    ends = np.round(np.arange(len(images) + 1) * seconds_each * 100)
    file, delays = io.BytesIO(), (10 * np.diff(ends)).astype(int).tolist()
    duration = delays if len(delays) > 1 else delays[0]
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=duration, loop=0)
    return file.getvalue()
