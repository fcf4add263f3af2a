"""Find, validate and decode image files."""

import functools
import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
lazy import pillow_heif

from ciod.errors import DatasetError
from ciod.media.bit_depth import SCALING_VERSION
from ciod.media.rgb import MAX_PIXELS, convert_array, convert_image, has_high_bit_depth
from ciod.runtime.filesystem import read_json, write_json
from ciod.runtime.hashing import hash_file

PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
# The JPEG or MP4 comment of a visualization. Only a file that has it may be replaced.
VISUALIZATION_SIGNATURE = b"Detections drawn by ciod"
_MAX_CONCURRENT_PIXELS = 2**25  # larger images are checked one at a time

type ProgressCallback = Callable[[int, int], object]  # takes the completed count and the total


class ImageInfo(NamedTuple):
    """The digest, upright size and EXIF orientation (1 to 8) of a file that decodes."""

    digest: str
    width: int
    height: int
    orientation: int
    is_visualization: bool  # written by `ciod detect --draw`

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        return self.width, self.height

    @property
    def stored_size(self) -> tuple[int, int]:
        """The width and height before the EXIF orientation is applied."""
        return (
            (self.height, self.width) if self.orientation in TRANSPOSED_ORIENTATIONS else self.size
        )


def load_image(source: str | os.PathLike | bytes | Image.Image | np.ndarray) -> Image.Image:
    """Load an image as upright 8-bit RGB, at its full resolution.

    Args:
        source: A path, a file's bytes, a PIL image, or an array of shape (H, W), (H, W, 1),
            (H, W, 3) for RGB or (H, W, 4) for RGBA. It is not modified.

    Raises:
        DatasetError: `source` is not an image, is corrupt, or exceeds `MAX_PIXELS`.
    """
    if isinstance(source, np.ndarray):
        return convert_array(source)
    if isinstance(source, Image.Image):
        with _wrap_decode_errors(getattr(source, "filename", "") or "The image"):
            return convert_image(source, in_place=False)
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise DatasetError(
            f"An image is a path, bytes, a PIL image or an array, not {type(source).__name__}"
        )
    with _open_image(source) as image:
        return convert_image(image, in_place=True)


def decode_image(content: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Decode the content of an image file, as `load_image` does. An error starts with `name`."""
    with _open_image(content, name) as image:
        if image.width * image.height <= max_pixels:
            return convert_image(image, in_place=True)
    raise DatasetError(f"{name}: over the limit of {max_pixels:,} pixels")


def compute_image_digest(path: Path) -> str:
    """Return the key of an image's stored features: for 8-bit images, the file's SHA-256."""
    with _open_image(path) as image:
        return _compute_digest(path, image)


def find_images(
    paths: Iterable[str | os.PathLike], is_included: Callable[[Path], bool] | None = None
) -> list[Path]:
    """Return the given files and the images below the given directories, without duplicates.

    Args:
        paths: Files and directories.
        is_included: Selects the files of a directory. The default is `is_image`.

    Raises:
        DatasetError: A path does not exist, or a directory has no images.
    """
    is_included = is_included or is_image
    images_by_real_path: dict[str, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise DatasetError(f"{path}: no such file or directory")
        images = list(filter(is_included, walk_files(path))) if path.is_dir() else [path]
        if not images:
            raise DatasetError(f"{path}: the directory holds no images")
        for image in images:
            images_by_real_path.setdefault(os.path.realpath(image), image)
    return list(images_by_real_path.values())


def is_image(path: Path) -> bool:
    """Return whether `path` has the suffix of an image file."""
    return path.name.lower().endswith(IMAGE_SUFFIXES)


def walk_files(directory: Path, _ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the non-hidden files below `directory`, sorted, following links but not cycles."""
    if (real_path := directory.resolve()) in _ancestors:
        return
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise DatasetError(f"{directory}: {error.strerror}") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
            continue
        if entry.is_dir():
            yield from walk_files(directory / entry.name, _ancestors | {real_path})
        else:
            yield directory / entry.name


def probe_images(
    paths: Iterable[Path], cache_file: Path | None = None, progress: ProgressCallback | None = None
) -> tuple[dict[Path, ImageInfo], dict[Path, str]]:
    """Decode images to validate them.

    Args:
        paths: The image files.
        cache_file: Stores results by path, size and modification time, so that an unchanged image
            is decoded once.
        progress: Called after each decoded image.

    Returns:
        The properties of each valid image, and an error message for each invalid one.
    """
    cache = _read_cache(cache_file)
    infos: dict[Path, ImageInfo] = {}
    failures: dict[Path, str] = {}
    pending: dict[Path, tuple[str, str]] = {}
    for path in dict.fromkeys(paths):
        try:
            status = path.stat()
        except (OSError, ValueError) as error:
            failures[path] = f"{path}: {getattr(error, 'strerror', error)}"
            continue
        key, fingerprint = (
            str(path.absolute()),
            f"{status.st_size} {status.st_mtime_ns} {SCALING_VERSION}",
        )
        if key in cache and cache[key][0] == fingerprint:
            infos[path] = cache[key][1]
        else:
            pending[path] = key, fingerprint

    large_image_lock = threading.Lock()
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        results = pool.map(lambda path: _probe_image(path, large_image_lock), pending)
        for completed_count, (path, result) in enumerate(zip(pending, results, strict=True), 1):
            if isinstance(result, str):
                failures[path] = result
            else:
                key, fingerprint = pending[path]
                infos[path], cache[key] = result, (fingerprint, result)
            if progress:
                progress(completed_count, len(pending))
    if cache_file and pending:
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_json(cache_file, list(cache.items()))
    return infos, failures


def _probe_image(path: Path, large_image_lock: threading.Lock) -> ImageInfo | str:
    try:
        with _open_image(path) as image:
            digest = _compute_digest(path, image)
            width, height = image.size
            is_visualization = image.info.get("comment") == VISUALIZATION_SIGNATURE
            if image.format in ("JPEG", "MPO"):
                image.draft(None, (1, 1))  # decodes at an eighth of the size
            is_large = image.width * image.height > _MAX_CONCURRENT_PIXELS
            with large_image_lock if is_large else nullcontext(), closing(image):
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                image.load()
            # Of a TIFF, Pillow already gives the upright size.
            if orientation in TRANSPOSED_ORIENTATIONS and image.format != "TIFF":
                width, height = height, width
    except DatasetError as error:
        return str(error)
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return ImageInfo(digest, width, height, orientation, is_visualization)


def _read_cache(file: Path | None) -> dict[str, tuple[str, ImageInfo]]:
    if file:
        with suppress(OSError, ValueError, TypeError):  # a missing or damaged cache only costs time
            rows = read_json(file)
            return {key: (fingerprint, ImageInfo(*info)) for key, (fingerprint, info) in rows}
    return {}


@functools.cache
def _configure_pillow() -> None:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a phone's 200 megapixels
    pillow_heif.register_heif_opener()


@contextmanager
def _open_image(
    source: str | os.PathLike | bytes, bytes_name: str = "The image's bytes"
) -> Iterator[Image.Image]:
    _configure_pillow()
    file = source if isinstance(source, str | os.PathLike) else io.BytesIO(source)
    name = bytes_name if isinstance(file, io.BytesIO) else file
    with _wrap_decode_errors(name), Image.open(file, formats=PILLOW_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:  # up to twice its limit, Pillow only warns
            raise Image.DecompressionBombError
        yield image


@contextmanager
def _wrap_decode_errors(name: object) -> Iterator[None]:
    """Convert decoding exceptions to a `DatasetError` that starts with `name`."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise DatasetError(f"{name}: over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise DatasetError(f"{name}: not an image in {', '.join(PILLOW_FORMATS)} format") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        cause = getattr(error, "strerror", None) or f"cannot be decoded: {error}"
        raise DatasetError(f"{name}: {cause}") from error


def _compute_digest(path: Path, image: Image.Image) -> str:
    """Hash the file, and for a high bit depth the version of the scaling, which sets the pixels."""
    content_digest = hash_file(path)
    if not has_high_bit_depth(image):
        return content_digest
    return hashlib.sha256(f"{content_digest} scaling {SCALING_VERSION}".encode()).hexdigest()
