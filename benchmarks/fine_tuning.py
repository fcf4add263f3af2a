"""COCO-pretrained DETR-R50, fine-tuned within a time budget. `peer.py` compares ciod with it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from dask.system import CPU_COUNT
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.media.images import load_image
from ciod.networks.modules import Normalize, load_pretrained
from ciod.networks.preprocessing import resize_image
from ciod.proposals.proposer import Proposer
from ciod.settings import ProposalSettings
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

BATCH_SIZE = 2
WARMUP_STEPS = 20
CLASS_HEAD_LEARNING_RATE_FACTOR = 10


class TrainingConfig(NamedTuple):
    learning_rate: float
    backbone_learning_rate: float  # 0 freezes the backbone, and its feature maps are cached
    long_side: int


def get_credited_time() -> float:
    """Return CPU seconds by core: DETR runs on one thread, and is credited with linear scaling."""
    return time.process_time() / CPU_COUNT


class CachedBackbone(nn.Module):
    """A frozen backbone that computes the last feature map once for each `cache_key`."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone, self.cache, self.cache_key = backbone.requires_grad_(False), {}, None

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if self.cache_key not in self.cache:
            self.cache[self.cache_key] = self.backbone(*inputs, **options)[-1:]
        return self.cache[self.cache_key]


class Float32Head(nn.Module):
    """Disables autocast, since bfloat16 would round box coordinates to 1/256 of the image."""

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    @torch.autocast("cpu", enabled=False)
    def forward(self, states: Tensor) -> Tensor:
        return self.head(states.float())


class FineTunedDetr:
    def __init__(self, classes: Sequence[str], config: TrainingConfig) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.classes, self.config = sorted(classes), config
        self.model = load_pretrained(DetrForObjectDetection, Proposer(ProposalSettings()).weights)
        self.model.config.num_labels, self.model.config.auxiliary_loss = len(classes), True
        # Each class starts as COCO's mean class, which preserves the no-object decision.
        coco_head, class_head = self.model.class_labels_classifier, nn.Linear(256, len(classes) + 1)
        for name, parameter in coco_head.named_parameters():
            mean = parameter[:-1].mean(0, keepdim=True).repeat_interleave(len(classes), 0)
            getattr(class_head, name).data = torch.cat([mean, parameter[-1:]]).detach()
        self.backbone = self.model.model.backbone.to(memory_format=torch.channels_last)
        if not config.backbone_learning_rate:
            self.backbone = self.model.model.backbone = CachedBackbone(self.backbone)
        self.model.bbox_predictor = Float32Head(self.model.bbox_predictor)
        self.model.class_labels_classifier = Float32Head(class_head)
        self.model.eval()  # disables dropout, which is slow on a CPU and delays convergence
        self.pixels_by_digest: dict[str, Tensor] = {}

    def train_until(self, samples: Sequence[Sample], budgets: Sequence[float]) -> Iterator[float]:
        """Yield the epoch count whenever the training time reaches one of `budgets`, in seconds.

        The learning rate decays to 0 over the last third of the last budget.
        """
        optimizer, random = self._create_optimizer(), np.random.default_rng(0)
        base_rates = [group["lr"] for group in optimizer.param_groups]
        stream = itertools.chain.from_iterable(map(random.permutation, itertools.repeat(samples)))
        elapsed, step = 0.0, 0
        for budget in budgets:
            while elapsed < budget:
                start_time, step = get_credited_time(), step + 1
                factor = min(1, step / WARMUP_STEPS, 3 * (1 - elapsed / budgets[-1]))
                for group, base_rate in zip(optimizer.param_groups, base_rates, strict=True):
                    group["lr"] = base_rate * factor
                for sample in itertools.islice(stream, BATCH_SIZE):
                    flip = random.random() < 0.5
                    self._run_model(sample, flip=flip, with_labels=True).loss.backward()
                nn.utils.clip_grad_norm_(self.model.parameters(), 0.1)
                optimizer.step()
                optimizer.zero_grad()
                elapsed += get_credited_time() - start_time
            yield step * BATCH_SIZE / len(samples)

    @torch.no_grad()
    def evaluate_samples(self, samples: Sequence[Sample]) -> Metrics:
        detections = []
        for sample in samples:
            output = self._run_model(sample, flip=False, with_labels=False)
            top = output.logits[0].float().softmax(-1)[:, :-1].flatten().topk(100)
            queries, class_ids = np.divmod(top.indices.numpy(), len(self.classes))
            boxes = box_convert(output.pred_boxes[0].float(), "cxcywh", "xyxy").numpy()[queries]
            detections.append(
                Detections(boxes * (sample.size * 2), class_ids, top.values.numpy(), self.classes)
            )
        return compute_metrics(samples, detections, self.classes)

    def _create_optimizer(self) -> torch.optim.Optimizer:
        parameters_by_rate: dict[float, list[nn.Parameter]] = {}
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad:
                parameters_by_rate.setdefault(self._get_learning_rate(name), []).append(parameter)
        groups = [{"params": parameters_by_rate[lr], "lr": lr} for lr in sorted(parameters_by_rate)]
        return torch.optim.AdamW(groups, weight_decay=1e-4, fused=True)

    def _get_learning_rate(self, parameter_name: str) -> float:
        if "backbone" in parameter_name:
            return self.config.backbone_learning_rate
        factor = CLASS_HEAD_LEARNING_RATE_FACTOR if parameter_name.startswith("class_") else 1
        return self.config.learning_rate * factor

    def _run_model(self, sample: Sample, *, flip: bool, with_labels: bool) -> Any:
        if sample.digest not in self.pixels_by_digest:
            pixels = resize_image(load_image(sample.path), self.config.long_side, 32)
            self.pixels_by_digest[sample.digest] = torch.tensor(pixels).permute(2, 0, 1)[None]
        images = Normalize()(self.pixels_by_digest[sample.digest] / 255)
        boxes = box_convert(torch.from_numpy(sample.normalized_boxes), "xyxy", "cxcywh")
        if flip:
            images, boxes[:, 0] = images.flip(3), 1 - boxes[:, 0]
        class_ids = torch.tensor([self.classes.index(label) for label in sample.labels], dtype=int)
        labels = [{"class_labels": class_ids, "boxes": boxes}] if with_labels else None
        self.backbone.cache_key = sample.digest, flip
        with torch.autocast("cpu", enabled=torch.cpu.get_capabilities().get("avx512_bf16", False)):
            return self.model(images, labels=labels)
