"""Write small videos."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw


def draw_frame(index):
    """A red square that moves right by 4 pixels a frame, like an image of `write_shapes`."""
    noise = np.random.RandomState(index).randint(60, 120, (84, 112, 3), dtype=np.uint8)
    image, left = Image.fromarray(noise), 2 + 4 * (index % 21)
    ImageDraw.Draw(image).rectangle([left, 20, left + 26, 46], "red")
    return image


def write_video(
    path, frame_count=20, *, codec="libx264", ticks=None, rotation=None, audio_seconds=0, **options
):
    """Write `draw_frame` images at 10 frames a second, or at `ticks` in tenths of a second."""
    with path.open("wb") as file, av.open(file, "w", container_options=options) as container:
        quality = {"crf": "12"} if codec == "libx264" else {"b": "1M"}
        stream = container.add_stream(codec, 10, options=quality)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt, context.thread_count = 112, 84, "yuv420p", 1
        if rotation:
            stream.set_display_rotation(*rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        for index, tick in enumerate(ticks or range(frame_count)):
            frame = av.VideoFrame.from_image(draw_frame(index))
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            samples = np.zeros((1, 8000 * audio_seconds), np.float32)
            frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
    return path


def truncate_file(path, size=None):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 6 // 10 if size is None else size])
    return path
