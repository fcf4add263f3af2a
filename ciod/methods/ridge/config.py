"""The tuning of the ridge method. Unlike `Settings`, it is not saved with a model."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.inference.config import CropInferenceConfig, InferenceConfig, SolverConfig
from ciod.methods.ridge.training.config import (
    CropSamplingConfig,
    PlanConfig,
    SamplingConfig,
    WarpConfig,
)


@dataclass(frozen=True)
class RidgeConfig:
    """The parts' configurations. `features` and `sampling` define the stored statistics."""

    features: FeatureConfig = field(default_factory=FeatureConfig)
    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    warp: WarpConfig = field(default_factory=WarpConfig)
    solver: SolverConfig = field(default_factory=SolverConfig)
    inference: InferenceConfig = field(default_factory=InferenceConfig)
    crop: CropConfig = field(default_factory=CropConfig)
    crop_sampling: CropSamplingConfig = field(default_factory=CropSamplingConfig)
    crop_inference: CropInferenceConfig = field(default_factory=CropInferenceConfig)
    plan: PlanConfig = field(default_factory=PlanConfig)


DEFAULT_CONFIG = RidgeConfig()
RIDGE_CONFIG = ContextVar("RIDGE_CONFIG", default=DEFAULT_CONFIG)
"""The default of a new `RidgeMethod`, which carries it to the workers.

Tests and ablations run `Detector` or a command in `with RIDGE_CONFIG.set(config):`. A model that
is learned with other `features` can be used only with the same ones.
"""
