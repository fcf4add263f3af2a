import hashlib
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from ciod.errors import CiodError
from ciod.media.images import compute_image_digest, find_images, load_image, probe_images

RAMP = np.linspace(0, 255, 24 * 32).astype(np.uint8).reshape(24, 32)
GRAY = np.dstack([RAMP] * 3)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def encode_png(width, height, rows=b"", depth=8, color_type=0):
    """A PNG file made by hand, for what Pillow does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def probe_image(path, *arguments):
    infos, failures = probe_images([path], *arguments)
    if failures:
        raise CiodError(failures[path])
    return infos[path]


def get_max_difference(image, expected):
    assert image.mode == "RGB"
    return np.abs(np.asarray(image).astype(int) - expected).max()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"<html>404</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encode_png(8, 8), "cannot be decoded"),
        (encode_png(20_000, 20_000), "limit of 250,000,000 pixels"),
        (encode_png(90_000, 90_000), "limit of 250,000,000 pixels"),
    ],
    ids=["empty", "html", "eps", "no pixels", "large", "huge"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    file = tmp_path / "bad.jpg"
    file.write_bytes(content)
    for read in (load_image, probe_image):
        with pytest.raises(CiodError, match=rf"bad\.jpg: .*{cause}"):
            read(file)


@pytest.mark.parametrize(
    "name", ["L.png", "LA.png", "P.png", "P.gif", "RGBA.png", "CMYK.jpg", "CMYK.tif", "RGB.BMP"]
)
def test_every_mode_gives_the_same_picture(tmp_path, name):
    Image.fromarray(RAMP).convert(name.split(".")[0]).save(tmp_path / name)
    assert get_max_difference(load_image(tmp_path / name), GRAY) <= 4


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_16_bit_files_use_the_range_of_their_data(tmp_path, suffix, white):
    Image.fromarray((RAMP / 255 * white).round().astype(np.uint16)).save(tmp_path / f"a.{suffix}")
    assert get_max_difference(load_image(tmp_path / f"a.{suffix}"), GRAY) <= 1


@pytest.mark.parametrize(("white", "tolerance"), [(65535, 0), (4095, 16)])
def test_16_bit_color(tmp_path, white, tolerance):
    rows = b"".join(b"\0" + row.tobytes() for row in (GRAY / 255 * white).round().astype(">u2"))
    (tmp_path / "a.png").write_bytes(encode_png(32, 24, rows, depth=16, color_type=2))
    assert get_max_difference(load_image(tmp_path / "a.png"), GRAY) <= tolerance


@pytest.mark.parametrize(
    ("dtype", "white", "outlier"),
    [
        (np.uint16, 4095, 4096),
        (np.uint16, 4095, 65535),
        (np.uint16, 255, 300),
        (np.uint16, 6000, 60000),
        (np.int32, 4095, -32768),
        (np.float32, 1, -9999),
        (np.float32, 1, 9999),
        (np.float32, 1, np.inf),
        (np.float32, 40, -3.4e38),
    ],
)
@pytest.mark.parametrize("region", [np.s_[0, 0], np.s_[9, 9], np.s_[:, 5]], ids=str)
def test_outliers_do_not_rescale_the_other_pixels(tmp_path, dtype, white, outlier, region):
    values = (RAMP / 255 * white).astype(dtype)
    expected = np.array(load_image(values))
    values[region] = outlier
    Image.fromarray(values).save(tmp_path / "a.tif")
    for source in (values, tmp_path / "a.tif"):
        actual = np.array(load_image(source))
        actual[region] = expected[region]
        assert get_max_difference(Image.fromarray(actual), expected) <= 1


@pytest.mark.parametrize("missing", [-9999, np.nan, 9.97e36])
def test_a_large_no_data_region_does_not_rescale_the_other_pixels(missing):
    values = np.hstack([RAMP / 255, np.full((24, 90), missing)])
    assert get_max_difference(load_image(values), np.hstack([GRAY, np.zeros((24, 90, 3))])) <= 1


@pytest.mark.parametrize("offset", [0, -0.4])
def test_brightness_is_continuous_in_the_exposure(offset):
    exposures = np.geomspace(0.1, 100_000, 700)  # steps of 2%
    means = [np.mean(load_image(RAMP / 255 * exposure + offset)) for exposure in exposures[100:]]
    assert np.abs(np.diff(means)).max() < 5


def test_frames_of_a_12_bit_camera_share_one_scale_however_small_the_object():
    for side, level in [(4, 1100), (4, 4095), (200, 3000)]:
        frame = np.full((300, 300), 200, np.uint16)
        frame[20 : 20 + side, 20 : 20 + side] = level
        assert load_image(frame).getpixel((0, 0))[0] == round(200 / 4095 * 255)


def test_a_hot_pixel_does_not_darken_12_bit_color(tmp_path):
    values = (GRAY / 255 * 4095).round().astype(">u2")
    values[-1, -1] = 65535
    rows = b"".join(b"\0" + row.tobytes() for row in values)
    (tmp_path / "a.png").write_bytes(encode_png(32, 24, rows, depth=16, color_type=2))
    assert get_max_difference(load_image(tmp_path / "a.png"), GRAY) <= 16


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_only_scaled_images_have_a_digest_other_than_their_sha256(tmp_path, dtype):
    file = tmp_path / "a.png"
    Image.fromarray(RAMP.astype(dtype)).save(file)
    digest = compute_image_digest(file)
    assert digest == probe_image(file).digest
    assert (digest == hashlib.sha256(file.read_bytes()).hexdigest()) == (dtype == np.uint8)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK"])
def test_conversion_in_strips_equals_conversion_of_the_whole_image(monkeypatch, mode):
    monkeypatch.setattr("ciod.media.rgb._STRIP_PIXELS", 64 * 5)
    image = Image.fromarray(np.dstack([NOISE, NOISE[::-1, :, 0]])).convert(mode)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    assert get_max_difference(load_image(image), np.asarray(expected)[..., :3]) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("mode", "max_bytes_per_pixel"), [("RGB", 5), ("RGBA", 10), ("I;16", 8)])
def test_peak_memory_of_a_large_image(tmp_path, mode, max_bytes_per_pixel):
    Image.new(mode, (6000, 5000)).save(tmp_path / "a.png", compress_level=1)
    script = (
        "import re, sys; from pathlib import Path; from ciod.media.images import load_image\n"
        "status = Path('/proc/self/status')\n"
        "get_peak = lambda: int(re.search(r'HWM:\\s*(\\d+)', status.read_text())[1])\n"
        "before = get_peak(); load_image(sys.argv[1]); print(get_peak() - before)"
    )
    kibibytes = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.png"]))
    assert kibibytes * 1024 < max_bytes_per_pixel * 6000 * 5000


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1)])
def test_heic_photos_are_upright(tmp_path, orientation, turns):
    file, exif = tmp_path / "a.HEIC", Image.Exif()
    exif[0x0112] = orientation
    pixels = np.ascontiguousarray(np.rot90(GRAY, turns))
    pillow_heif.from_bytes("RGB", pixels.shape[1::-1], pixels.tobytes()).save(
        file, exif=exif.tobytes(), quality=-1
    )
    assert get_max_difference(load_image(file), GRAY) < 12
    assert probe_image(file).size == (32, 24)


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4)).save(tmp_path / "alpha.png")
    Image.new("P", (4, 4)).save(tmp_path / "palette.png", transparency=0)
    assert [get_max_difference(load_image(file), 255) for file in tmp_path.iterdir()] == [0, 0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, -1), (99, 0)])
def test_exif_rotation(tmp_path, suffix, orientation, turns):
    file, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(GRAY, turns)).save(file, exif=exif)
    assert get_max_difference(load_image(file), GRAY) < 12
    with Image.open(file) as opened:
        assert get_max_difference(load_image(load_image(opened)), GRAY) < 12
    assert probe_image(file)[:3] == (hashlib.sha256(file.read_bytes()).hexdigest(), 32, 24)


@pytest.mark.parametrize(
    "array",
    [
        RAMP,
        RAMP[..., None],
        GRAY[..., ::-1],
        GRAY / 255,
        GRAY.astype(np.float32),
        GRAY.astype(np.int64),
        GRAY.astype(np.uint16) * 257,
        np.dstack([GRAY, np.full_like(RAMP, 255)]),
        np.dstack([GRAY / 255, np.ones(RAMP.shape)]),
        np.where(GRAY, GRAY / 255, np.nan),
        GRAY / 127.5 - 1,
    ],
)
def test_arrays(array):
    assert get_max_difference(load_image(array), GRAY) <= 1


@pytest.mark.parametrize(
    "source",
    [
        np.zeros((0, 0)),
        np.zeros(5),
        np.zeros((3, 24, 32)),
        GRAY[None],
        np.array([["a"]]),
        42,
        None,
    ],
)
def test_what_is_no_image_is_refused(source):
    with pytest.raises(CiodError, match="An image"):
        load_image(source)


def test_all_failures_come_at_once(tmp_path):
    names = ["good.jpg", "cut.jpg", "cut.png", "progressive.jpg"]
    for name in names:
        file = tmp_path / name
        Image.fromarray(NOISE).save(file, progressive=name == "progressive.jpg")
        if name != "good.jpg":
            file.write_bytes(file.read_bytes()[:-200])
    _, failures = probe_images(tmp_path / name for name in [*names, "missing.jpg"])
    assert {path.name for path in failures} == {*names[1:], "missing.jpg"}


@pytest.mark.parametrize("damage", ["", "{", "7", '[["a", 1]]'])
def test_the_cache_spares_only_unchanged_images(tmp_path, damage):
    file, cache, opened = tmp_path / "a.png", tmp_path / "cache.json", []

    def check():
        return probe_image(file, cache, lambda done, total: opened.append(done))

    cache.write_text(damage)
    Image.fromarray(NOISE).save(file)
    assert check() == check()
    assert len(opened) == 1
    Image.fromarray(GRAY).save(file)
    assert check().width == 32


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    file = tmp_path / "a.png"
    Image.fromarray(GRAY).save(file)
    assert probe_image(file, file / "cache.json").width == 32


def test_find_images(tmp_path):
    expected = ["a b.JPG", "sub/a b.JPG", "é.png"]
    for name in [*expected, "._a.jpg", ".git/a.jpg", "__MACOSX/a.jpg", "texts/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images([tmp_path, str(tmp_path / "é.png")]) == [tmp_path / n for n in expected]
    for name, cause in [("texts", "holds no images"), ("gone", "no such file")]:
        with pytest.raises(CiodError, match=f"{name}: .*{cause}"):
            find_images([tmp_path / name])
