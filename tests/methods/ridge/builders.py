import numpy as np

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.feature_map import FeatureMap


def generate_features(height=7, width=9, seed=0):
    return np.random.RandomState(seed).normal(size=(height, width, 32)).astype(np.float16)


def create_feature_map(height=7, width=9, seed=0):
    return FeatureMap(generate_features(height, width, seed), FeatureConfig())
