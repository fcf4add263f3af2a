import csv
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod import CiodError
from ciod.reporting.detection_file import DetectionFile
from ciod.reporting.detection_formats import encode_json


def create_record(label="fish", **values):
    return {"file_name": "a.jpg", "label": label, "bbox": [-1.5, 2, 3, 4], "score": 0.5} | values


@given(st.lists(st.lists(st.text().map(create_record), max_size=3), max_size=4))
def test_streamed_json_equals_json_dumps(batches):
    records = [record for batch in batches for record in batch]
    assert "".join(encode_json(batches)) == json.dumps(records)
    assert "".join(encode_json(batches, is_indented=True)) == json.dumps(records, indent=2)


def test_csv_text_stays_text(tmp_path):
    escaped = ["=1+1", "+1", "-a", "@SUM(A1)", "\t=1", " =1", "\r=1", "'quoted"]
    plain = ['a,"b"', "line\nbreak", "鱼", "007", "a=b"]
    records = [create_record(text, file_name=text) for text in escaped + plain]
    records += [create_record(frame=3, time=0.3, file_name=os.fsdecode(b"\xff.mp4"))]
    DetectionFile(path := tmp_path / "boxes.CSV").write_records([records], has_frames=True)
    with path.open(newline="", encoding="utf-8") as file:
        assert next(file) == "file_name,label,x,y,width,height,score,frame,time\r\n"
        *rows, frame_row = csv.reader(file, quoting=csv.QUOTE_STRINGS)
    expected_texts = [f"'{text}" for text in escaped] + plain
    assert rows == [[text, text, -1.5, 2, 3, 4, 0.5, None, None] for text in expected_texts]
    assert frame_row == ["\\udcff.mp4", "fish", -1.5, 2, 3, 4, 0.5, 3, 0.3]


@pytest.mark.parametrize("name", ["boxes.json", "boxes.jsonl", "boxes.csv"])
def test_only_an_unmodified_output_is_replaced(name, tmp_path):
    output = DetectionFile(path := tmp_path / name)
    for batches in ([[]], [[create_record()]] * 3, [[create_record()]] * 2):
        output.write_records(batches)
    written = path.read_bytes()
    for content in (written.replace(b"fish", b"crab", 1), written + written, written[:-60], b"[]"):
        path.write_bytes(content)
        with pytest.raises(CiodError, match="--overwrite"):
            output.write_records([[]])
        assert path.read_bytes() == content
    DetectionFile(path, overwrite=True).write_records([[create_record()]] * 2)
    assert path.read_bytes() == written


@pytest.mark.parametrize("name", ["boxes.json", "boxes.jsonl", "boxes.csv"])
def test_line_formats_keep_the_rows_before_an_interruption(name, tmp_path):
    output = DetectionFile(path := tmp_path / name)
    output.write_records([[create_record("earlier")]])
    expected_label = "earlier" if name.endswith(".json") else "first"

    def generate_batches():
        yield [create_record("first")]
        assert expected_label in path.read_text()
        output.check_path()  # as a rerun would after a kill
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        output.write_records(generate_batches())
    assert expected_label in path.read_text()
    assert not list(tmp_path.glob("*.partial"))


def test_a_device_or_descriptor_receives_json(tmp_path):
    DetectionFile(Path(os.devnull)).write_records([[create_record()]])
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as pipe, (tmp_path / "redirected").open("w+") as file:
        for descriptor in (write_descriptor, file.fileno()):
            DetectionFile(Path(f"/dev/fd/{descriptor}")).write_records([[create_record()]])
        os.close(write_descriptor)
        assert json.load(pipe) == json.load(file) == [create_record()]
