import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from hypothesis.extra.numpy import arrays as numpy_arrays

from ciod import CiodError
from ciod.backbones.backbone import Backbone
from ciod.datasets import read_dataset
from ciod.engine.extractors import create_training_extractors
from ciod.engine.inputs import extract_inputs
from ciod.runtime.filesystem import get_directory_size
from ciod.settings import Settings
from ciod.store.artifact_store import ArtifactStore
from ciod.store.cache import Cache, CachedSource
from ciod.store.pack import CorruptPackError, Pack, index_entries, write_pack
from ciod.store.quantization import (
    decode_residuals,
    encode_residuals,
    get_quantization_step,
    round_to_step,
)
from ciod.store.sources import PackSource, map_samples
from ciod.structures.plan import GroupPlan
from tests.support import save_tiny_dinov2


class PixelExtractor:
    """An extractor that records its calls."""

    def __init__(self, fingerprint="a" * 24):
        self.fingerprint, self.calls = fingerprint, []

    def estimate_stored_bytes(self, width, height):
        return 6 * width * height

    def __call__(self, image):
        self.calls.append(image)
        return np.asarray(image, np.float16)


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)


CORRUPTIONS = {
    "missing chunk": lambda pack: (pack / "c/0/0").unlink(),
    "truncated chunk": lambda pack: os.truncate(pack / "c/0/0", 500),
    "empty chunk": lambda pack: os.truncate(pack / "c/0/0", 0),
    "altered chunk": lambda pack: flip_bit(pack / "c/0/0"),
    "truncated index": lambda pack: os.truncate(pack / "zarr.json", 50),
}


@pytest.fixture(scope="module")
def samples(shapes_dataset):
    return read_dataset(shapes_dataset).get_train_samples()


def read_all(source, samples):
    return list(map_samples(lambda _, array: array.tobytes(), samples, [source], "Reading"))


@pytest.fixture(scope="module")
def expected(samples, tmp_path_factory):
    return read_all(
        CachedSource(PixelExtractor(), Cache(tmp_path_factory.mktemp("unused"), 0)), samples
    )


@given(shapes=st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), min_size=1, max_size=4))
def test_ragged_arrays_round_trip(tmp_path_factory, shapes):
    directory, random = tmp_path_factory.mktemp("packs"), np.random.default_rng(0)
    arrays = {
        f"{index}": (random.random((*shape, 3)) * index).astype("f2")
        for index, shape in enumerate(shapes)
    }
    path = write_pack(directory, "f", arrays)
    for name, entry in index_entries(directory).items():
        assert np.array_equal(entry.read(), arrays[name])
    assert zarr.open_array(path).shape == (sum(height * width for height, width in shapes), 3)
    assert write_pack(directory, "f", dict(reversed(arrays.items()))) == path


def test_a_newer_pack_is_rejected(tmp_path):
    index = write_pack(tmp_path, "f", {"a": np.ones((1, 1))}) / "zarr.json"
    index.write_text(index.read_text().replace('"format": 1', '"format": 3'))
    with pytest.raises(CiodError, match="newer ciod"):
        index_entries(tmp_path)


def test_the_store_computes_each_image_once_for_each_fingerprint(tmp_path, samples, expected):
    store, first, second = (
        ArtifactStore(tmp_path / "store"),
        PixelExtractor(),
        PixelExtractor("b" * 24),
    )
    store.extract(first, samples[:7], tmp_path / "out")
    store.extract(second, samples[:2], tmp_path / "out")
    store.extract(first, samples, tmp_path / "out")
    assert (len(first.calls), len(second.calls)) == (len(samples), 2)
    assert read_all(PackSource(tmp_path / "out"), samples) == expected


def test_an_image_that_changed_in_mid_run_is_not_stored(tmp_path, samples):
    swapped = replace(samples[0], path=samples[1].path)
    with pytest.raises(CiodError, match="changed after"):
        ArtifactStore(tmp_path / "store").extract(PixelExtractor(), [swapped], tmp_path / "out")
    assert not ArtifactStore(tmp_path / "store").get_pack_sizes()


def test_two_runs_at_once_share_the_work(tmp_path, samples, expected):
    extractor, outputs = PixelExtractor(), [tmp_path / "a", tmp_path / "b"]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda output: ArtifactStore(tmp_path / "store").extract(
                    extractor, samples, output
                ),
                outputs,
            )
        )
    assert len(extractor.calls) == len(samples)
    assert [read_all(PackSource(output), samples) for output in outputs] == [expected] * 2


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corruption_is_detected_and_then_recomputed(tmp_path, samples, expected, corruption):
    store, extractor, output = ArtifactStore(tmp_path / "store"), PixelExtractor(), tmp_path / "out"
    store.extract(extractor, samples, output)
    name = min(output.iterdir()).name
    for directory in (output, store.root / extractor.fingerprint)[
        : 1 + (corruption == "missing chunk")
    ]:
        CORRUPTIONS[corruption](directory / name)
    with pytest.raises(CorruptPackError):
        read_all(PackSource(output), samples)
    store.remove_corrupt_packs(output)
    store.extract(extractor, samples, output)
    assert read_all(PackSource(output), samples) == expected
    assert len(samples) < len(extractor.calls) <= 2 * len(samples)


def test_a_full_disk_keeps_the_finished_packs(tmp_path, samples, expected, monkeypatch):
    monkeypatch.setenv("CIOD_WORKERS", "1")
    monkeypatch.setattr("ciod.store.artifact_store.IMAGES_PER_PACK", 4)
    store, write = ArtifactStore(tmp_path / "store"), zarr.Array.__setitem__

    def write_until_full(array, *arguments):
        if store.get_pack_sizes():
            raise OSError(errno.ENOSPC, "No space left on device")
        write(array, *arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*store"):
        patch.setattr(zarr.Array, "__setitem__", write_until_full)
        store.extract(PixelExtractor(), samples, tmp_path / "out")
    store.extract(extractor := PixelExtractor(), samples, tmp_path / "out")
    assert len(extractor.calls) == len(samples) - 4
    assert read_all(PackSource(tmp_path / "out"), samples) == expected


def test_a_run_that_will_not_fit_logs_a_warning(tmp_path, samples, monkeypatch, caplog):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    ArtifactStore(tmp_path / "store").extract(PixelExtractor(), samples, tmp_path / "out")
    assert "GB free" in caplog.text


def test_pruning_keeps_what_is_linked_elsewhere(tmp_path, samples):
    store, kept = ArtifactStore(tmp_path / "store"), PixelExtractor()
    store.extract(PixelExtractor("b" * 24), samples, tmp_path / "out")
    store.extract(kept, samples, tmp_path / "out")
    store.prune()
    assert set(store.get_pack_sizes()) == {
        store.root / kept.fingerprint / path.name for path in (tmp_path / "out").iterdir()
    }


@pytest.mark.parametrize("corruption", [None, *CORRUPTIONS])
def test_the_cache_reuses_packs_and_replaces_corrupt_ones(tmp_path, samples, expected, corruption):
    source = CachedSource(PixelExtractor(), Cache(tmp_path, 10**9))
    read_all(source, samples)
    if corruption:
        CORRUPTIONS[corruption](min(source.directory.iterdir()))
    assert read_all(source, samples) == expected
    assert (len(source.extractor.calls) > len(samples)) == bool(corruption)
    source.extractor.calls.clear()
    assert read_all(source, samples) == expected
    assert not source.extractor.calls


def test_the_cache_stays_under_its_limit_and_keeps_other_files(tmp_path, samples, expected):
    (tmp_path / "mine/data.zarr").mkdir(parents=True)
    cache = Cache(tmp_path, 500_000)
    assert read_all(CachedSource(PixelExtractor(), cache), samples) == expected
    assert get_directory_size(tmp_path) <= 500_000 < sum(map(len, expected))
    cache.trim(0)
    assert not cache.get_pack_sizes()
    assert (tmp_path / "mine/data.zarr").exists()


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, samples, expected, caplog):
    (tmp_path / "file").touch()
    assert (
        read_all(CachedSource(PixelExtractor(), Cache(tmp_path / "file", 10**9)), samples)
        == expected
    )
    assert "without the cache" in caplog.text


def test_a_missing_chunk_is_not_read_as_zeros(tmp_path):
    CORRUPTIONS["missing chunk"](write_pack(tmp_path, "f", {"a": np.ones((4, 2))}))
    with pytest.raises(CorruptPackError):
        index_entries(tmp_path)["a"].read()


class QuantizedExtractor(PixelExtractor):
    quantization_step = 0.25

    def __call__(self, image):
        return (super().__call__(image) - 128) / np.float16(7)


@given(array=numpy_arrays("f2", array_shapes(min_dims=2, max_dims=3, max_side=7)))
def test_rounding_is_idempotent_and_its_coding_is_lossless(array):
    rounded = round_to_step(array, 0.25)
    is_in_range = abs(array) <= 512
    assert np.array_equal(rounded[is_in_range], np.round(array[is_in_range].astype(float) * 4) / 4)
    assert round_to_step(rounded, 0.25).tobytes() == rounded.tobytes()
    assert decode_residuals(encode_residuals(rounded, 0.25), 0.25).tobytes() == rounded.tobytes()


def test_rounded_arrays_do_not_depend_on_their_origin(tmp_path, samples):
    extractor, unrounded = QuantizedExtractor(), QuantizedExtractor()
    unrounded.quantization_step = None  # as in release 0.1.0
    store, cache = ArtifactStore(tmp_path / "store"), Cache(tmp_path / "cache", 10**9)
    store.extract(unrounded, samples[:5], tmp_path / "out")
    old_arrays = read_all(CachedSource(unrounded, cache), samples[:5])
    store.extract(extractor, samples, tmp_path / "out")
    cold = read_all(CachedSource(extractor, cache), samples)
    warm = read_all(CachedSource(extractor, cache), samples)
    assert len(extractor.calls) == 2 * (len(samples) - 5)

    direct = [extract_inputs(sample.path, {"": extractor}).arrays[""] for sample in samples]
    assert [array.tobytes() for array in direct] == cold == warm
    assert read_all(PackSource(tmp_path / "out", 0.25), samples) == cold
    assert cold[0] != old_arrays[0]
    cache.evict_images(lambda digest: digest == samples[-1].digest)
    assert CachedSource(extractor, cache).count_cached(samples) == len(samples) - 1
    assert read_all(CachedSource(extractor, cache), samples) == cold


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_quantized_pack_is_small_reproducible_and_verified(tmp_path, corruption):
    array = round_to_step(np.random.default_rng(0).normal(size=(30, 30, 768)).astype("f2"), 0.25)
    first, second = (write_pack(tmp_path / name, "f", {"a": array}, 0.25) for name in "ab")
    assert (first / "c/0/0").read_bytes() == (second / "c/0/0").read_bytes()
    assert get_directory_size(first) < array.nbytes / 3
    CORRUPTIONS[corruption](first)
    with pytest.raises(CorruptPackError):
        Pack.open(first).entries["a"].read()


def test_only_wide_dinov2_maps_are_rounded(tiny_settings, tmp_path):
    wide_weights = save_tiny_dinov2(tmp_path, hidden_size=128)
    overrides = {"proposals.source": "anchors", "anchors.sizes": 2, "anchors.max_side": 224}
    steps = []
    for weights in (tiny_settings["backbone.weights"], str(wide_weights)):
        settings = Settings().apply_overrides(overrides | {"backbone.weights": weights})
        plan = GroupPlan(view_count=2, min_side=112, max_side=112)
        extractors = create_training_extractors(settings, Backbone(settings.backbone), plan)
        steps.append(list(map(get_quantization_step, extractors.values())))
    assert steps == [[None] * 3, [0.25] * 3]
