from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from ciod import Detector
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.training.saliency import find_salient_boxes
from ciod.ops.boxes import compute_iou

MARK_POSITIONS = {"left": (0.3, 0.5), "right": (0.7, 0.5), "untaught": (0.5, 0.25)}


def draw_package(seed, label):
    random = np.random.RandomState(seed)
    image = Image.fromarray(random.randint(60, 120, (168, 224, 3), dtype=np.uint8))
    x, y, side = random.randint(20, 110), random.randint(10, 60), random.randint(70, 100)
    draw, (mark_x, mark_y) = ImageDraw.Draw(image), MARK_POSITIONS[label]
    draw.rectangle([x, y, x + side, y + side], "red")
    draw.circle((x + side * mark_x, y + side * mark_y), side / 8, "white")
    return image, [[x, y, x + side, y + side]], [label]


def test_an_untaught_variant_is_rejected(tiny_settings, crop_settings, narrow_heads):
    examples = [draw_package(seed, ("left", "right")[seed % 2]) for seed in range(24)]
    images, boxes, labels = map(list, zip(*examples, strict=True))
    detector = Detector(settings=tiny_settings | crop_settings)
    detector.learn(images=images, boxes=boxes, labels=labels)

    def detect_labels(label):
        images = (draw_package(seed, label)[0] for seed in range(100, 106))
        return [detector.detect(image, min_score=0.4).labels for image in images]

    assert detect_labels("left") == [["left"]] * 6
    assert detect_labels("untaught") == [[]] * 6
    config = replace(narrow_heads.crop_inference, novelty_weight=0)
    with RIDGE_CONFIG.set(replace(narrow_heads, crop_inference=config)):
        assert all(detect_labels("untaught"))


def test_salient_boxes_enclose_regions_that_differ_from_their_surroundings():
    random = np.random.RandomState(0)
    features = random.normal(size=64) + 0.3 * random.normal(size=(30, 40, 64))
    expected = np.array([[3, 4, 9, 12], [20, 10, 35, 22]])
    for x0, y0, x1, y1 in expected:
        features[y0:y1, x0:x1] += 2 * random.normal(size=64)
    boxes = find_salient_boxes(FeatureMap(features, FeatureConfig()), random)
    assert (compute_iou(expected, boxes[:4]).max(1) > 0.6).all()
