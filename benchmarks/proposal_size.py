"""DETR's recall and time at ciod's input size, and with its published preprocessing.

python benchmarks/proposal_size.py DATA IMAGE_COUNT
"""

import sys
import time

import numpy as np

from ciod.datasets import read_dataset
from ciod.media.images import load_image
from ciod.ops.boxes import compute_iou
from ciod.proposals.proposer import Proposer
from ciod.reporting.tables import format_table
from ciod.settings import ProposalSettings


class PublishedSize(ProposalSettings):
    long_side = property(lambda self: None)


def main(dataset_path: str, image_count: str) -> None:
    samples = read_dataset(dataset_path).get_train_samples()
    samples = samples[:: len(samples) // int(image_count)][: int(image_count)]
    proposers = {
        "long side 640": Proposer(ProposalSettings()),
        "short side 800": Proposer(PublishedSize()),
    }
    best_ious = {name: [] for name in proposers}
    seconds = dict.fromkeys(proposers, 0.0)
    for proposer in proposers.values():
        proposer(load_image(samples[0].path))  # loads the network
    for sample in samples:
        image = load_image(sample.path)
        for name, proposer in proposers.items():
            start = time.process_time()
            boxes = proposer(image)[:, :4] * np.tile(image.size, 2)
            seconds[name] += time.process_time() - start
            best_ious[name].extend(compute_iou(sample.boxes[~sample.difficult], boxes).max(1))
    rows = [
        [
            name,
            len(ious),
            *(f"{100 * np.mean(np.array(ious) >= threshold):.1f}" for threshold in (0.5, 0.75)),
            f"{seconds[name] / len(samples):.2f}",
        ]
        for name, ious in best_ious.items()
    ]
    print(
        format_table(["input", "boxes", "recall at 0.5", "recall at 0.75", "CPU s an image"], rows)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
