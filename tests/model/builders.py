"""Groups and models that are built without a network."""

import numpy as np

from ciod.model.groups import build_group
from ciod.model.parameters import FittedParameters
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.settings import Settings
from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca
from tests.support import create_sample


def create_group(name, image_names, classes=("cat",), box=(0, 0, 9, 9)):
    """Each image has one box of each class."""
    samples = [create_sample(image, [box] * len(classes), classes) for image in image_names]
    return build_group(name, samples, classes)[0]


def create_model(group_names):
    """Each name is one character, whose code point fills the group's statistics."""
    groups = [create_group(name, [name], [name]) for name in group_names]
    statistics = {
        group.id: TensorFile.from_arrays({"x": np.full(99, ord(group.name))}) for group in groups
    }
    ppca = Ppca.fit([Moments(1, np.ones(2), np.eye(2))], 1)
    fitted = FittedParameters({"head": np.ones((len(groups), 9)).T}, ppca, None)
    return Model(Settings(), "digest", groups, statistics, fitted)
