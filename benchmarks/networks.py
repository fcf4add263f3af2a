"""Each network beside its stock float32 form, and the arithmetic beside this CPU's peak.

python benchmarks/networks.py IMAGE_DIRECTORY
"""

import sys
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

import numpy as np
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode
from transformers import DetrForObjectDetection, Dinov2Model

from ciod.backbones import clip_resnet, clip_vit
from ciod.backbones.backbone import Backbone
from ciod.media.images import find_images, load_image
from ciod.networks.extractor import Extractor
from ciod.networks.modules import Normalize, load_pretrained
from ciod.networks.preprocessing import resize_image
from ciod.proposals.proposer import Proposer
from ciod.reporting.tables import format_table
from ciod.runtime.parallel import map_parallel, split_into_batches
from ciod.settings import BackboneSettings, ProposalSettings
from ciod.stats.gram import GramAccumulator
from ciod.stats.strips import STRIP_ROWS

IMAGE_COUNT = 12
ROUND_COUNT = 3
GRAM_WIDTH = 4600
MATRIX_SIDE = 2048


def main(image_directory: str) -> None:
    images = [load_image(path) for path in find_images([image_directory])[:IMAGE_COUNT]]
    dino, resnet, vit = (
        Backbone(BackboneSettings(name=name)) for name in ("dinov2", "clip_resnet", "clip_vit")
    )
    detr, stock_dino = Proposer(ProposalSettings()), load_pretrained(Dinov2Model, dino.weights)
    networks = {
        "DINOv2-S": (dino, stock_dino, dino.preprocess_image),
        "CLIP RN50": (resnet, clip_resnet.Network(resnet.weights), resnet.preprocess_image),
        "CLIP ViT-B/16": (vit, clip_vit.Network(vit.weights), vit.preprocess_image),
        "DETR-R50": (
            detr,
            load_pretrained(DetrForObjectDetection, detr.weights),
            partial(resize_image, long_side=detr.settings.long_side, multiple=32),
        ),
    }
    timings = {name: compare_with_stock(*network, images) for name, network in networks.items()}
    rows = [
        [name, f"{1e3 * stock:.0f}", f"{1e3 * compiled:.0f}", f"{stock / compiled:.2f}"]
        for name, (stock, compiled) in timings.items()
    ]
    print(format_table(["network", "stock ms", "ciod ms", "times as fast"], rows))

    inputs = [Normalize()(to_batch(dino.preprocess_image(image))) for image in images]
    stock_dino.set_attn_implementation("eager")  # the counter does not see the fused kernel
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        expected = torch.cat([stock_dino(batch).last_hidden_state[0, 1:] for batch in inputs])
    last_layer = np.vstack([dino(image).reshape(-1, 768)[:, :384] for image in images])
    cosine = torch.cosine_similarity(expected, torch.tensor(last_layer).float()).mean()
    print(f"\nDINOv2's mean cosine to the stock model: {cosine:.5f}\n")

    matrix, operation_count = torch.randn(MATRIX_SIDE, MATRIX_SIDE), 2 * MATRIX_SIDE**3
    bfloat16, int8 = matrix.bfloat16(), (20 * matrix).to(torch.int8)
    rates = {
        "DINOv2-S": counter.get_total_flops() / IMAGE_COUNT / timings["DINOv2-S"][1],
        "bfloat16 product": operation_count / measure_best_time(lambda: bfloat16 @ bfloat16),
        "Gram update": measure_gram_rate(),
        "int8 product": operation_count / measure_best_time(lambda: torch._int_mm(int8, int8)),
    }
    rows = [[name, f"{rate / 1e9:.0f}"] for name, rate in rates.items()]
    print(format_table(["arithmetic", "G operations / s"], rows), end="\n\n")


def compare_with_stock(
    extractor: Extractor, stock: torch.nn.Module, preprocess: Callable, images: list[Image.Image]
) -> list[float]:
    """Return the seconds an image of `stock` and of `extractor`. Only the second has resizing."""
    inputs = [to_batch(preprocess(image)) for image in images]

    @torch.inference_mode()
    def run_stock() -> None:
        for batch in inputs:
            stock.eval()(batch)

    def extract_batch(batch: Sequence[Image.Image]) -> list[np.ndarray]:
        return list(map(extractor, batch))

    def run_extractor_twice() -> None:
        batches = split_into_batches(images * 2, 1)
        list(map_parallel(extract_batch, batches, "ciod", 2 * IMAGE_COUNT, IMAGE_COUNT))

    run_extractor_twice()  # compiles the network
    rounds = [
        (timeit.timeit(run_stock, number=1), timeit.timeit(run_extractor_twice, number=1) / 2)
        for _ in range(ROUND_COUNT)
    ]
    return [median(times) / IMAGE_COUNT for times in zip(*rounds, strict=True)]


def measure_gram_rate() -> float:
    """Return the operations a second of an update, which computes one triangle of the matrix."""
    x = np.random.default_rng(0).integers(-13, 128, (2 * GRAM_WIDTH + 1, GRAM_WIDTH), np.int8)
    accumulator = GramAccumulator(GRAM_WIDTH, ["y"])
    seconds = measure_best_time(lambda: accumulator.add_rows(x, x[:, :1]))
    return len(x) * GRAM_WIDTH * (GRAM_WIDTH + STRIP_ROWS) / seconds


def to_batch(pixels: np.ndarray) -> torch.Tensor:
    return (torch.tensor(pixels).permute(2, 0, 1)[None] / 255).contiguous()


def measure_best_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=5))


if __name__ == "__main__":
    main(sys.argv[1])
