import random
import socket
from contextlib import suppress

import av
import numpy as np
import pytest

from ciod import DatasetError
from ciod.media import video
from ciod.media.video import read_frames
from tests.media.videos import draw_frame, truncate_file, write_video

FORMATS = {
    "clip.mp4": {"movflags": "faststart"},
    "fragmented.mp4": {"movflags": "frag_keyframe+empty_moov"},
    "clip.mkv": {},
    "clip.webm": {"codec": "libvpx"},
    "clip.avi": {"codec": "mpeg4"},
    "clip.ts": {},
    "clip.flv": {"codec": "flv"},
    "clip.wmv": {"codec": "wmv2"},
}


def compute_difference(image, expected):
    return np.abs(np.asarray(image, float) - np.asarray(expected)).mean()


def read_until_error(path):
    frames = []
    with pytest.raises(DatasetError) as error_info:
        frames.extend(read_frames(path))
    return frames, str(error_info.value)


@pytest.mark.parametrize("name", FORMATS)
def test_a_truncated_file_gives_a_prefix_of_the_intact_frames(name, tmp_path):
    path = write_video(tmp_path / name, **FORMATS[name])
    intact = list(read_frames(path))
    assert [(frame.index, frame.time) for frame in intact] == [(i, i / 10) for i in range(20)]
    assert all(frame.image.getpixel((15 + 4 * frame.index, 33))[0] > 230 for frame in intact)
    frames, message = read_until_error(truncate_file(path))
    assert len(frames) >= 4
    assert frames == intact[: len(frames)]
    assert f"{name}: truncated or corrupt after {len(frames)} frame(s)" in message


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi"])
def test_a_cut_between_two_packets_is_reported(name, tmp_path):
    path = write_video(tmp_path / name, **FORMATS[name])
    with av.open(path) as container:
        packet = list(container.demux())[8]
    frames, message = read_until_error(truncate_file(path, packet.pos + packet.size))
    assert 6 <= len(frames) <= 9
    assert "truncated" in message


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_stride_and_variable_rate_with_longer_audio(name, tmp_path):
    path = write_video(tmp_path / name, ticks=[0, 1, 2, 7, 8, 20, 21], audio_seconds=4)
    positions = [(frame.index, frame.time) for frame in read_frames(path, stride=3)]
    assert positions == [(0, 0), (3, 0.7), (6, 2.1)]


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_the_display_matrix_is_applied(quarter_turns, is_mirrored, tmp_path):
    path = write_video(tmp_path / "phone.mov", 1, rotation=(90 * quarter_turns, is_mirrored))
    (stored,) = read_frames(write_video(tmp_path / "stored.mov", 1))
    expected = np.rot90(stored.image, quarter_turns)
    (frame,) = read_frames(path)
    assert np.array_equal(frame.image, np.fliplr(expected) if is_mirrored else expected)
    assert compute_difference(stored.image, draw_frame(0)) < 15


def test_a_path_opens_no_address_and_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", 3)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/other.ts"
        contents = *map(playlist.format, (url, "other.ts")), "ffconcat version 1.0\nfile other.ts\n"
        for content in contents:
            for path in (tmp_path / "playlist.mp4", tmp_path / "playlist.m3u8"):
                path.write_text(content)
                frames, message = read_until_error(path)
                assert not frames and "not a video" in message
        for name in (url, "concat:other.ts|other.ts", "file:other.ts"):
            assert "No such file" in read_until_error(type(tmp_path)(name))[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    # A name that looks like a protocol or a pattern is still that one file.
    path = write_video(type(tmp_path)("concat:other%d.mp4"), 2)
    assert len(list(read_frames(path))) == 2


def test_errors_name_the_cause(tmp_path, monkeypatch):
    assert "index" in read_until_error(truncate_file(write_video(tmp_path / "a.mp4")))[1]
    assert "not a video" in read_until_error(truncate_file(tmp_path / "a.mp4", 0))[1]
    audio_path = write_video(tmp_path / "audio.mp4", 0, audio_seconds=1)
    assert "no video stream" in read_until_error(audio_path)[1]
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 1000)
    assert "1,000 pixels" in read_until_error(write_video(tmp_path / "large.mp4", 1))[1]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi", "clip.ts"])
def test_random_corruption_raises_only_dataset_errors(name, tmp_path):
    path = write_video(tmp_path / name, 4, **FORMATS[name])
    content, generator = path.read_bytes(), random.Random(0)
    for _ in range(25):
        corrupt = bytearray(content)
        for offset in generator.sample(range(1500), 8):
            corrupt[offset] = generator.randrange(256)
        path.write_bytes(corrupt)
        with suppress(DatasetError):
            times = [frame.time for frame in read_frames(path)]
            assert times == sorted(times) and times[0] == 0
