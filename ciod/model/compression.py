"""Lossless compression of the large integer arrays of a tensor file: int8 rows, and their sums."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
lazy from numcodecs import blosc

from ciod.runtime.parallel import get_local_worker_count
from ciod.structures.arrays import Arrays

# The array that has the dtype and shape of each compressed array, as UTF-8 JSON.
INDEX_NAME = "compressed arrays"
MIN_COMPRESSED_BYTES = 2**16
# A chunk's temporary arrays stay in the CPU's cache.
CHUNK_LENGTH = 2**18
# In base -2, small integers of either sign have zeros in their high bits, and keep their low zeros.
NEGABINARY_MASK = 0xAAAA_AAAA_AAAA_AAAA
# The offset of the size of a value in a Blosc header, and the range of the frame's size.
ITEM_SIZE_OFFSET, FRAME_SIZE_BYTES = 3, slice(12, 16)


def compress_arrays(arrays: Arrays) -> dict[str, np.ndarray]:
    """Replace each large array of integer values by Blosc frames, as uint8."""
    names = sorted(name for name, array in arrays.items() if array.nbytes >= MIN_COMPRESSED_BYTES)
    results = _map_threads(lambda name: _compress_array(arrays[name]), names)
    compressed = {name: data for name, data in zip(names, results, strict=True) if data is not None}
    if not compressed:
        return dict(arrays)
    index = {name: [arrays[name].dtype.name, arrays[name].shape] for name in compressed}
    return {**arrays, **compressed, INDEX_NAME: np.frombuffer(json.dumps(index).encode(), np.uint8)}


def decompress_arrays(stored: Arrays) -> dict[str, np.ndarray]:
    """Invert `compress_arrays`. `stored` can be any subset of its result with `INDEX_NAME`."""
    arrays = dict(stored)
    index = json.loads(arrays.pop(INDEX_NAME).tobytes()) if INDEX_NAME in arrays else {}
    names = [name for name in index if name in arrays]
    results = _map_threads(lambda name: _decompress_array(arrays[name], *index[name]), names)
    return arrays | dict(zip(names, results, strict=True))


def _map_threads[Result](function: Callable[[str], Result], names: Sequence[str]) -> list[Result]:
    if not names:  # opening a model then imports nothing
        return []
    with ThreadPoolExecutor(get_local_worker_count()) as executor:
        # Outside the main thread, Blosc starts no threads, which would reorder its blocks.
        return list(executor.map(function, names))


def _compress_array(array: np.ndarray) -> np.ndarray | None:
    """Return None unless it is int8, or float32 or float64 with only integer values."""
    if array.dtype not in (np.int8, np.float32, np.float64):
        return None
    frames = []
    for chunk in _split_chunks(array):
        if array.dtype == np.int8:
            frames.append(blosc.compress(chunk, b"zstd", 1, blosc.NOSHUFFLE))
        elif (codes := _encode_integers(chunk)) is not None:
            frames.append(blosc.compress(codes, b"lz4", 1, blosc.BITSHUFFLE))
        else:
            return None
    return np.frombuffer(b"".join(frames), np.uint8)


def _decompress_array(data: np.ndarray, dtype: str, shape: Sequence[int]) -> np.ndarray:
    array = np.empty(shape, dtype)
    for chunk in _split_chunks(array):
        frame, data = np.split(data, [int.from_bytes(data[FRAME_SIZE_BYTES], "little")])
        values = np.empty(len(chunk), f"u{frame[ITEM_SIZE_OFFSET]}")
        blosc.decompress(frame, values)
        chunk[:] = values.view(np.int8) if array.dtype == np.int8 else _decode_integers(values)
    return array


def _split_chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.split(array.reshape(-1), range(CHUNK_LENGTH, array.size, CHUNK_LENGTH))


def _encode_integers(values: np.ndarray) -> np.ndarray | None:
    for item_size in (4, 8):
        with np.errstate(invalid="ignore"):
            integers = values.astype(f"i{item_size}")
        # At the maximum, a saturated cast would round back to the value.
        if integers.max() < np.iinfo(integers.dtype).max and np.array_equal(
            integers.astype(values.dtype), values
        ):
            codes = integers.view(f"u{item_size}")
            codes += (mask := _get_mask(codes))
            codes ^= mask
            return codes
    return None


def _decode_integers(codes: np.ndarray) -> np.ndarray:
    codes ^= (mask := _get_mask(codes))
    codes -= mask
    return codes.view(f"i{codes.itemsize}")


def _get_mask(codes: np.ndarray) -> int:
    return NEGABINARY_MASK % 256**codes.itemsize
