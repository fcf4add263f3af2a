import csv
import json
import re
import weakref

import av
import pytest

from ciod import CiodError, DatasetError, Detector
from ciod.media.video import read_frames
from tests.media.videos import draw_frame, truncate_file, write_video
from tests.support import REPOSITORY_ROOT

pytestmark = pytest.mark.usefixtures("model_path")


def test_every_format_has_the_rows_of_the_api(run_cli, tmp_path):
    (tmp_path / "inputs").mkdir()
    draw_frame(0).save(tmp_path / "inputs/a.png")
    (tmp_path / "inputs/code.ts").write_text("export {}")
    path = write_video(tmp_path / "inputs/b.MOV", 7)
    detector = Detector.load("model")
    expected = detector.detect("inputs/a.png", min_score=0.1).to_records("inputs/a.png")
    for frame, detections in detector.detect_video(path, stride=3, min_score=0.1):
        assert detections == detector.detect(frame.image, min_score=0.1)
        position = {"frame": frame.index, "time": frame.time}
        expected += [record | position for record in detections.to_records("inputs/b.MOV")]
    assert {record.get("frame") for record in expected} == {None, 0, 3, 6}
    command = "detect", "model", "inputs", "--stride", 3, "--min-score", 0.1
    result = run_cli(*command)
    assert json.loads(result.stdout) == expected
    assert "in 1 image(s) and 3 video frame(s)" in result.stderr
    run_cli(*command, "--out", "boxes.jsonl")
    lines = (tmp_path / "boxes.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == expected
    run_cli(*command, "--out", "boxes.csv")
    rows = csv.DictReader((tmp_path / "boxes.csv").read_text().splitlines())
    assert [(float(row["width"]), row["time"]) for row in rows] == [
        (record["bbox"][2], str(record.get("time", ""))) for record in expected
    ]


def test_the_annotated_video_is_upright_and_keeps_the_times(run_cli, tmp_path):
    (tmp_path / "clips").mkdir()
    write_video(tmp_path / "clips/phone.mov", ticks=[0, 1, 2, 3, 9], rotation=(90,))
    command = "detect", "model", "clips", "--draw", "clips/drawn", "--stride", 2
    assert run_cli(*command).stdout == run_cli(*command).stdout
    (output_path,) = (tmp_path / "clips/drawn").iterdir()
    assert output_path.name == "phone.mov.mp4"
    with av.open(output_path) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.9])
    assert (frames[0].width, frames[0].height, frames[0].rotation) == (676, 900, 0)
    assert frames[0].to_image().getpixel((265, 780)) == pytest.approx((255, 0, 0), abs=12)
    run_cli(*command, "--min-score", 1)
    without_boxes = next(read_frames(output_path)).image
    run_cli(*command, "--min-score", 0)
    assert next(read_frames(output_path)).image != without_boxes

    content = write_video(output_path, 2).read_bytes()
    result = run_cli("detect", "model", "clips/phone.mov", *command[3:], expect_success=False)
    assert "would be overwritten" in result.stderr
    assert output_path.read_bytes() == content
    write_video(tmp_path / "clips/phone.mov.mp4", 1)
    assert "two inputs" in run_cli(*command[:4], "other", expect_success=False).stderr


def test_a_truncated_video_gives_its_first_frames_and_a_message(run_cli, tmp_path):
    path = truncate_file(write_video(tmp_path / "cut.mp4", 12, movflags="faststart"))
    (tmp_path / "text.mkv").write_text("not a video")
    results = []
    with pytest.raises(DatasetError, match="truncated") as error_info:
        results.extend(Detector.load("model").detect_video(path))
    assert f"after {len(results)} frame(s)" in str(error_info.value)
    options = "--out", "boxes.json", "--draw", "drawn", "--min-score", 0.01
    result = run_cli("detect", "model", "text.mkv", "cut.mp4", *options, expect_success=False)
    assert "cut.mp4: truncated" in result.stderr and "text.mkv: not a video" in result.stderr
    records = json.loads((tmp_path / "boxes.json").read_text())
    assert {record["frame"] for record in records} == set(range(len(results))) != set()
    (output_path,) = (tmp_path / "drawn").iterdir()
    assert len(list(read_frames(output_path))) == len(results)


def test_frames_are_released_and_arguments_are_checked_at_once(model_path, tmp_path, monkeypatch):
    monkeypatch.setenv("CIOD_WORKERS", "1")
    detector, path = Detector.load(model_path), write_video(tmp_path / "clip.mp4", 24)
    references = []
    for frame, _ in detector.detect_video(path):
        references.append(weakref.ref(frame.image))
        assert sum(reference() is not None for reference in references) <= 8
    assert len(references) == 24
    for name, value in (("stride", 0), ("stride", 1.5), ("min_score", 2)):
        with pytest.raises(CiodError, match=name):
            detector.detect_video(path, **{name: value})


def test_the_documented_example_counts_one_crossing(model_path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model_path.rename("tank.ciod")
    write_video(tmp_path / "clip.mp4", 21)
    page = (REPOSITORY_ROOT / "docs/deployment.md").read_text()
    exec(re.search(r"```python\n(import supervision.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "1 left to right, 0 right to left\n"
