"""The memory of `ciod detect --out --draw` over a long video, which pans across one image.

python benchmarks/video_memory.py MODEL IMAGE [--frames 10000] [--max-seconds 14400]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from memory import format_memory, sample_memory, start_ciod

from ciod.media.images import load_image

MAX_SIDE = 640


def write_panning_video(image_path: Path, path: Path, frame_count: int) -> None:
    image = load_image(image_path)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    pixels = np.asarray(image)[: image.height // 2 * 2, : image.width // 2 * 2]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
        for index in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(pixels, index, axis=1))))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("image", type=Path)
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--max-seconds", type=float, default=14_400, help="Stop early after this.")
    arguments = parser.parse_args()
    if not 1 <= arguments.frames <= 100_000:
        parser.error("--frames must be in 1..100000")
    with tempfile.TemporaryDirectory() as directory:
        video_path, rows_path = Path(directory, "clip.mp4"), Path(directory, "rows.jsonl")
        write_panning_video(arguments.image, video_path, arguments.frames)
        outputs = "--out", rows_path, "--draw", Path(directory, "drawn")
        start_time = time.perf_counter()
        with start_ciod("detect", arguments.model, video_path, *outputs) as process:
            samples = sample_memory(process, arguments.max_seconds)
            status, seconds = process.poll(), time.perf_counter() - start_time
        if status:
            sys.exit(f"ciod detect exited with status {status}.")
        # What follows the last line break is empty, or was cut off by the time limit.
        lines = rows_path.read_text().split("\n")[:-1] if rows_path.exists() else []
    last_frame = json.loads(lines[-1])["frame"] if lines else None
    outcome = "Stopped" if status is None else "Finished"
    print(f"{outcome} after {seconds:.0f} s: {len(lines)} rows, the last of frame {last_frame}.")
    print(format_memory(samples))


if __name__ == "__main__":
    main()
