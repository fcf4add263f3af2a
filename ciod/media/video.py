"""Decode video files into upright RGB frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
lazy import av

from ciod.errors import DatasetError
from ciod.media.images import is_image

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts"),
)
MAX_FRAME_PIXELS = 2**26
# FFmpeg chooses a demuxer by content, and those of playlists open the URLs and files they list.
# It gets an open file, only self-contained formats, and no protocol for opening anything else.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,asf,flv,mpeg,mpegvideo,mpegts",
    "protocol_whitelist": "none",
}
_DEFAULT_FRAME_RATE = 25
_DURATION_TOLERANCE_SECONDS = 0.5  # muxers differ in how they count the last frame and delays
# By the signs of the display matrix's entries a, b, c and d.
_TRANSPOSITIONS = {
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


@dataclass(frozen=True)
class VideoFrame:
    """One decoded frame.

    Attributes:
        index: From 0, in presentation order. It counts the frames that a stride skips.
        time: The seconds since frame 0, from the file's timestamps.
        image: Upright 8-bit RGB.
    """

    index: int
    time: float
    image: Image.Image


def is_video(path: Path) -> bool:
    """Return whether `path` has the suffix of a video file."""
    return path.name.lower().endswith(VIDEO_SUFFIXES)


def is_image_or_video(path: Path) -> bool:
    """Return whether a directory search includes `path`. It omits `.ts`, which is often code."""
    return is_image(path) or (is_video(path) and path.suffix.lower() != ".ts")


def read_frames(path: Path, stride: int = 1) -> Iterator[VideoFrame]:
    """Yield the frames whose index is a multiple of `stride`, decoding on demand.

    Raises:
        DatasetError: `path` is not a video. Or it is truncated or corrupt, and the frames before
            the damage have been yielded.
    """
    with open_video(path) as container:
        stream = _select_stream(container, path)
        frame_seconds = 1 / float(stream.guessed_rate or _DEFAULT_FRAME_RATE)
        frame_count, start_time, time = 0, None, -frame_seconds
        try:
            for frame in _decode_frames(container, stream, frame_seconds):
                if start_time is None:
                    start_time = frame.time or 0
                # A timestamp can be missing, or can restart within a file.
                timestamp = time if frame.time is None else frame.time - start_time
                time = timestamp if timestamp > time else time + frame_seconds
                if frame_count % stride == 0:
                    yield VideoFrame(frame_count, round(time, 6), _convert_frame(frame))
                frame_count += 1
        except (av.FFmpegError, OSError, _DamageError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DatasetError(
                f"{path}: truncated or corrupt after {frame_count} frame(s): {cause}"
            ) from error
    if not frame_count:
        raise DatasetError(f"{path}: the video has no decodable frames")


@contextmanager
def open_video(path: Path) -> Iterator[av.container.InputContainer]:
    """Open a video file such that FFmpeg can read no other file and no network address.

    Raises:
        DatasetError: `path` is unreadable, or is not in a supported container format.
    """
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise DatasetError(f"{path}: {getattr(error, 'strerror', error)}") from error
    with file:
        try:
            container = av.open(file, "r", container_options=_CONTAINER_OPTIONS)
        except (av.FFmpegError, OSError) as error:
            raise DatasetError(
                f"{path}: not a video in MP4, MOV, Matroska, WebM, AVI, WMV, FLV or MPEG format, "
                "or truncated before its index"
            ) from error
        with container:
            yield container


class _DamageError(Exception):
    """Damage that FFmpeg tolerates."""


def _select_stream(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    cover_art = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams:
        raise DatasetError(f"{path}: the file has no video stream")
    stream = streams[0]
    if not (decoder := stream.codec_context):
        raise DatasetError(f"{path}: FFmpeg has no decoder for the video's codec")
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        raise DatasetError(f"{path}: over the limit of {MAX_FRAME_PIXELS:,} pixels a frame")
    decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}  # the size can change in a stream
    return stream


def _decode_frames(
    container: av.container.InputContainer, stream: av.VideoStream, frame_seconds: float
) -> Iterator[av.VideoFrame]:
    """Yield consecutive intact frames, and raise at the first damage."""
    previous_time, has_keyframe = None, False
    try:
        for packet in _read_packets(container, stream):
            has_keyframe |= packet.is_keyframe
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                if has_keyframe:
                    raise
                continue  # a recording of a broadcast starts between two keyframes
            for frame in frames:
                yield _require_intact(frame)
                previous_time = frame.time
    except av.FFmpegError, _DamageError:
        # The decoder buffers frames to reorder them. Those after a lost one have no known index.
        for frame in stream.decode(None):
            if frame.is_corrupt or frame.time is None or previous_time is None:
                break
            if not 0 < frame.time - previous_time < 1.5 * frame_seconds:
                break
            yield frame
            previous_time = frame.time
        raise
    yield from map(_require_intact, stream.decode(None))


def _read_packets(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet]:
    """Yield the packets of `stream`, and raise if the file is shorter than its header declares."""
    end_time = 0.0
    for packet in container.demux():  # the declared duration is that of the longest stream
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end_time = max(end_time, (timestamp + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index == stream.index and packet.size:
            if packet.is_corrupt:
                raise _DamageError("a packet is incomplete")
            yield packet
    declared_seconds = 0.0
    if container.format.name == "avi":  # FFmpeg scales its duration to the file's size
        declared_seconds = stream.frames * float(stream.time_base)
    elif container.duration and container.duration_estimation_method == "stream":
        declared_seconds = container.duration / av.time_base
    if end_time < declared_seconds - _DURATION_TOLERANCE_SECONDS:
        raise _DamageError(f"the data ends at {end_time:.1f} of {declared_seconds:.1f} seconds")


def _require_intact(frame: av.VideoFrame) -> av.VideoFrame:
    if frame.is_corrupt:
        raise _DamageError("a frame is incomplete")
    return frame


def _convert_frame(frame: av.VideoFrame) -> Image.Image:
    """Convert to RGB, and apply the display matrix to the nearest quarter turn."""
    image = frame.to_image(threads=1)
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    entries = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    transposition = _TRANSPOSITIONS.get(tuple(np.sign(entries).tolist()))
    return image if transposition is None else image.transpose(transposition)
