"""The dissertation's Table 5.2: a Faster R-CNN that is fine-tuned on one group after another."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from safetensors.torch import load_file
from torch import Tensor

from ciod.errors import SettingsError
from ciod.media.images import load_image
from ciod.network_registry import TORCHVISION_FILES
from ciod.networks.rcnn import create_faster_rcnn
from ciod.networks.weights import Weights
from ciod.runtime.device import get_device
from ciod.runtime.progress import create_progress_bar
from ciod.settings import Count, SideLength, StrictModel
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

LearningRate = Annotated[float, Field(gt=0)]

FROZEN_LAYERS = "conv1", "layer1"
IMAGES_PER_STEP = 2
WARM_UP_STEPS = 50


class TrainingConfig(StrictModel):
    """The section `fine_tuning`. `first_*` apply to the first group, `later_*` to the rest."""

    depth: Literal[18, 50]
    weights: str
    channels: Count
    side: SideLength
    regions: Count
    first_epochs: Count
    first_rate: LearningRate
    later_epochs: Count
    later_rate: LearningRate


class FineTunedFasterRcnn:
    """A Faster R-CNN with an output for every class, trained on one group at a time."""

    def __init__(self, classes: Sequence[str], config: TrainingConfig) -> None:
        """Load a pretrained ResNet, and initialize the other layers from a fixed seed."""
        torch.manual_seed(0)
        self.classes, self.config = sorted(classes), config
        self._random, self._is_first_group = np.random.default_rng(0), True
        self.model = create_faster_rcnn(
            *(config.depth, len(classes) + 1, config.channels),
            min_size=config.side,
            max_size=config.side,
            box_batch_size_per_image=config.regions,
            box_score_thresh=0.01,
            rpn_post_nms_top_n_train=4 * config.regions,
            rpn_post_nms_top_n_test=2 * config.regions,
        )
        body = self.model.backbone.body
        weights = Weights(config.weights, TORCHVISION_FILES, "fine_tuning.weights")
        state = load_file(weights.tensor_path)
        if any(key not in state for key in body.state_dict()):
            raise SettingsError(f"{config.weights} does not hold a ResNet-{config.depth}.")
        body.load_state_dict(state, strict=False)
        for name in FROZEN_LAYERS:
            body[name].requires_grad_(False)
        self.model.to(get_device(), memory_format=torch.channels_last)

    def learn_group(self, samples: Sequence[Sample]) -> None:
        """Train by SGD on one group's samples, which have no other group's labels."""
        config, parameters = self.config, list(self.model.train().parameters())
        epoch_count = config.first_epochs if self._is_first_group else config.later_epochs
        learning_rate = config.first_rate if self._is_first_group else config.later_rate
        self._is_first_group = False
        optimizer = torch.optim.SGD(parameters, learning_rate, momentum=0.9, weight_decay=1e-4)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.02, total_iters=WARM_UP_STEPS)
        order = np.concatenate([self._random.permutation(len(samples)) for _ in range(epoch_count)])
        with create_progress_bar("Fine-tuning", len(order)) as progress_bar:
            for image_count, index in enumerate(order, 1):
                image, target = self._load_example(samples[index])
                torch.stack([*self.model([image], [target]).values()]).sum().backward()
                if image_count % IMAGES_PER_STEP == 0:
                    torch.nn.utils.clip_grad_norm_(parameters, 10, error_if_nonfinite=True)
                    optimizer.step()
                    optimizer.zero_grad()
                    scheduler.step()
                progress_bar.update()

    @torch.inference_mode()
    def predict_sample(self, sample: Sample) -> Detections:
        """Detect in one sample's image."""
        (output,) = self.model.eval()([_load_pixels(sample)])
        boxes, labels, scores = (output[key].cpu().numpy() for key in ("boxes", "labels", "scores"))
        return Detections(boxes, labels - 1, scores, self.classes)

    def _load_example(self, sample: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the image and torchvision's target, flipped horizontally half of the time."""
        is_counted = ~sample.ignored
        image, boxes = _load_pixels(sample), sample.boxes[is_counted]
        if self._random.random() < 0.5:
            image, boxes[:, 0::2] = image.flip(2), sample.width - boxes[:, 2::-2]
        labels = np.searchsorted(self.classes, np.array(sample.labels, str)[is_counted]) + 1
        target = {"boxes": boxes, "labels": labels}
        return image, {key: torch.tensor(target[key], device=get_device()) for key in target}


def _load_pixels(sample: Sample) -> Tensor:
    pixels = torch.tensor(np.asarray(load_image(sample.path)), device=get_device())
    return pixels.permute(2, 0, 1) / 255
