"""How often an untaught kind of product is reported as a taught kind, at the default threshold.

python benchmarks/rejection.py [ATTRIBUTE...] [--images TRAIN BACKGROUND TEST] [--taught N]

The kinds are those of lookalikes.py. Background images show only the untaught kinds.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from lookalikes import ATTRIBUTES, CODES, write_lookalikes

from ciod import Detector
from ciod.ops.boxes import compute_iou
from ciod.reporting.tables import format_percent, format_table
from ciod.structures.sample import Sample

SETTINGS = {"proposals.source": "none", "learning.max_views": 1}
MAX_PACKAGE_COUNT = 24  # about eight fit in an image
# The constants of the method were tuned on other seeds.
FIRST_SEEDS = 3000, 4000, 5000


def main(attributes: Sequence[str], image_counts: Sequence[int], taught_count: int):
    # Alternating, so that an untaught color lies between two taught ones.
    codes = CODES[::2] + CODES[1::2]
    kinds_by_split = codes[:taught_count], codes[taught_count:], codes
    rows = []
    for attribute in attributes:
        with tempfile.TemporaryDirectory() as directory:
            train, background, test = (
                write_lookalikes(
                    Path(directory), range(seed, seed + count), attribute, kinds, MAX_PACKAGE_COUNT
                )
                for seed, count, kinds in zip(
                    FIRST_SEEDS, image_counts, kinds_by_split, strict=True
                )
            )
            detector = Detector(settings=SETTINGS).learn(
                images=[sample.path for sample in train],
                boxes=[sample.boxes for sample in train],
                labels=[sample.labels for sample in train],
            )
            cells = measure_rates(detector, test)
            print(attribute, *cells, sep=" | ", flush=True)
            detector.learn(images=[sample.path for sample in background], background=True)
            rows.append([attribute, *cells, *measure_rates(detector, test)])
    columns = ["Untaught reported", "Taught recalled"]
    columns += [f"{column}, with background" for column in columns]
    print(format_table(["Kinds differ in", *columns], rows))


def measure_rates(detector: Detector, samples: Sequence[Sample]) -> list[str]:
    """Rate the untaught packages with any detection, and the taught ones with the right one."""
    reported, recalled = [], []
    results = detector.detect_all([sample.path for sample in samples], agnostic_nms=True)
    for sample, detections in zip(samples, results, strict=True):
        overlaps = compute_iou(sample.boxes, detections.boxes) > 0.5
        for label, is_overlapping in zip(sample.labels, overlaps, strict=True):
            if label in detector.classes:
                recalled.append(label in detections[is_overlapping].labels)
            else:
                reported.append(is_overlapping.any())
    return [f"{format_percent(np.mean(hits))}% of {len(hits)}" for hits in (reported, recalled)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("attributes", nargs="*", choices=ATTRIBUTES, default=ATTRIBUTES)
    parser.add_argument("--images", dest="image_counts", nargs=3, type=int, default=(10, 6, 8))
    parser.add_argument("--taught", dest="taught_count", type=int, choices=range(1, 8), default=4)
    main(**vars(parser.parse_args()))
