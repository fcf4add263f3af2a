"""A convolutional network for tests of the backends, and of the registry."""

import numpy as np
import torch

PIXELS = np.random.RandomState(0).randint(0, 255, (5, 20, 30, 3), np.uint8)


class SmallClassifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolution = torch.nn.Conv2d(3, 8, 3)

    def forward(self, images):
        feature_maps = self.convolution(images).relu()
        return feature_maps, feature_maps.mean((2, 3))


class Network(torch.nn.Module):
    """A backbone whose token is the mean color of 8 by 8 pixels."""

    def __init__(self, weights):
        super().__init__()

    def forward(self, images):
        return (torch.nn.functional.avg_pool2d(images, 8).flatten(2).transpose(1, 2).half(),)


def propose_boxes(pixels, max_proposals):
    """A proposal source that returns two fixed boxes, the weaker first."""
    return np.array([[0, 0, 0.5, 0.5], [0, 0, 1, 1]]), np.array([0.25, 0.5])
