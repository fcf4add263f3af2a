import pytest

from ciod.backbones.backbone import Backbone
from ciod.datasets import read_dataset
from ciod.engine.extractors import create_feature_extractors
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources


@pytest.fixture
def settings(tiny_settings, narrow_heads):
    return Settings().apply_overrides(tiny_settings)


@pytest.fixture
def samples(shapes_dataset):
    return read_dataset(shapes_dataset).get_train_samples()


@pytest.fixture
def sources(settings):
    return create_cached_sources(create_feature_extractors(settings, Backbone(settings.backbone)))
