"""Encodes pictures as an MP4 or a GIF that plays at the speed of the simulation."""

import importlib.util
import io
import math
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from headrace.core.errors import BadInput

Picture = NDArray[np.uint8]  # [height, width, 3]
Encoder = Callable[[Iterable[Picture], float], bytes]  # also takes the seconds that each one lasts

_MOST_FRAMES_A_SECOND = 30
_GIF_COLOURS = 64


def stride(period: float) -> int:
    """The env steps from one picture to the next, for steps of `period` seconds."""
    return math.ceil(1 / (_MOST_FRAMES_A_SECOND * period) - 1e-3)


def require_mp4() -> None:
    if importlib.util.find_spec("imageio_ffmpeg") is None:
        raise BadInput(
            "out: an MP4 needs imageio-ffmpeg. In Headrace's checkout, run pip install '.[video]', "
            "or write a .gif."
        )


def mp4(pictures: Iterable[Picture], seconds_each: float) -> bytes:
    # Otherwise ffmpeg is started by a fork, which JAX warns of, and outside our process group.
    os.environ["IMAGEIO_FFMPEG_NO_PREVENT_SIGINT"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "video.mp4")
        with imageio.get_writer(
            path, fps=1 / seconds_each, macro_block_size=1, quality=7
        ) as writer:
            for picture in pictures:
                height, width = (side - side % 2 for side in picture.shape[:2])  # even, for H.264
                writer.append_data(np.ascontiguousarray(picture[:height, :width]))
        return path.read_bytes()


def gif(pictures: Iterable[Picture], seconds_each: float) -> bytes:
    images = [
        Image.fromarray(picture).quantize(_GIF_COLOURS, Image.Quantize.MAXCOVERAGE)
        for picture in pictures
    ]
    # A GIF counts in hundredths of a second, so each frame makes up the rounding of the last.
    ends = np.round(np.arange(len(images) + 1) * seconds_each * 100)
    milliseconds = (10 * np.diff(ends)).astype(int).tolist()
    duration = milliseconds if len(images) > 1 else milliseconds[0]
    file = io.BytesIO()
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=duration, loop=0)
    return file.getvalue()
