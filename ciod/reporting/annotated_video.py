"""Write a video's frames with their detections as an H.264 MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path

lazy import av

from ciod.media.images import VISUALIZATION_SIGNATURE
from ciod.media.video import VideoFrame
from ciod.reporting.visualization import draw_detections
from ciod.runtime.filesystem import write_atomically
from ciod.structures.detections import Detections

TICKS_PER_SECOND = 90_000
BT709_COLORSPACE = 1  # FFmpeg's AVCOL_SPC_BT709


@contextmanager
def open_annotated_video(path: Path) -> Iterator[Callable[[VideoFrame, Detections], None]]:
    """Yield a function that appends a frame. `path` is replaced at the end, if there was one."""
    with ExitStack() as stack:
        encoder: _Encoder | None = None

        def append_frame(frame: VideoFrame, detections: Detections) -> None:
            nonlocal encoder
            canvas = av.VideoFrame.from_image(draw_detections(frame.image, detections))
            if encoder is None:
                temporary_path = stack.enter_context(write_atomically(path))
                file = stack.enter_context(temporary_path.open("wb"))
                container = stack.enter_context(av.open(file, "w", format="mp4"))
                encoder = _Encoder(container, canvas.width, canvas.height)
            encoder.encode_frame(canvas, frame.time)

        yield append_frame
        if encoder:
            encoder.flush_frames()


class _Encoder:
    """Keeps each frame's own time, so a stride or a variable frame rate plays at normal speed."""

    def __init__(self, container: av.container.OutputContainer, width: int, height: int) -> None:
        container.metadata["comment"] = VISUALIZATION_SIGNATURE.decode()
        self._container, self._previous_tick = container, -1
        # With B-frames, the MP4 muxer derives a wrong duration from irregular timestamps.
        self._stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        context = self._stream.codec_context
        context.width, context.height = width + width % 2, height + height % 2  # for 4:2:0 chroma
        context.pix_fmt, context.colorspace = "yuv420p", BT709_COLORSPACE
        context.time_base = Fraction(1, TICKS_PER_SECOND)

    def encode_frame(self, canvas: av.VideoFrame, time: float) -> None:
        context = self._stream.codec_context
        frame = canvas.reformat(
            context.width, context.height, context.pix_fmt, dst_colorspace="ITU709", threads=1
        )
        self._previous_tick = max(round(time * TICKS_PER_SECOND), self._previous_tick + 1)
        frame.pts, frame.time_base = self._previous_tick, context.time_base
        self._container.mux(self._stream.encode(frame))

    def flush_frames(self) -> None:
        self._container.mux(self._stream.encode(None))
