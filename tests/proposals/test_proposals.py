import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torchvision.models.detection import fasterrcnn_resnet50_fpn, maskrcnn_resnet50_fpn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from ciod import CiodError
from ciod.backbones.backbone import Backbone
from ciod.backbones.pyramid import Pyramid
from ciod.engine.extractors import create_proposal_extractors
from ciod.media.images import load_image
from ciod.networks.modules import IMAGENET_MEAN, IMAGENET_STD
from ciod.networks.preprocessing import resize_to_coco_size
from ciod.networks.rcnn import create_faster_rcnn
from ciod.ops.boxes import compute_iou
from ciod.proposals.proposer import Proposer
from ciod.settings import AnchorSettings, BackboneSettings, ProposalSettings, Settings

IMAGE = Image.fromarray(np.random.RandomState(0).randint(0, 255, (96, 128, 3), np.uint8))


def assert_valid_proposals(rows):
    assert rows.dtype == np.float32
    assert 0 < len(rows) <= 100
    assert ((rows >= 0) & (rows <= 1)).all()
    assert (rows[:, 2:4] >= rows[:, :2]).all()
    assert (np.diff(rows[:, 4]) <= 0).all()


def stabilize_batch_norm(model):
    for name, layer in model.backbone.body.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eps = 1e-12
            layer.weight.data.fill_(0.1 if name.endswith("bn3") else 1)  # keeps the outputs small
    return model


def test_none_has_no_proposer():
    assert not create_proposal_extractors(Settings().apply_overrides({"proposals.source": "None"}))


def test_real_detr_agrees_with_the_transformers_pipeline(real_data):
    image = load_image(real_data / "voc2007/JPEGImages/000007.jpg")
    proposer = Proposer(ProposalSettings())
    rows = proposer(image)
    assert_valid_proposals(rows)
    assert_valid_proposals(proposer(image.resize((500, 10))))
    processor = transformers.DetrImageProcessor(size={"height": 416, "width": 640})
    model = transformers.DetrForObjectDetection.from_pretrained(proposer.weights.directory)
    with torch.no_grad():
        outputs = model(**processor(image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, threshold=0.9)
    assert compute_iou(expected["boxes"].numpy(), rows[rows[:, 4] > 0.85, :4]).max(1).min() > 0.9


@pytest.fixture(scope="module")
def grounding_dino(tmp_path_factory):
    """Settings for a Grounding DINO with a few random weights."""
    tmp_path = tmp_path_factory.mktemp("grounding_dino")
    torch.manual_seed(0)
    words = [f"[unused{token_id}]" for token_id in range(1040)]
    special_tokens = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 1012: ".", 1029: "?"}
    for token_id, word in (
        special_tokens | {103: "[MASK]", 1030: "generic", 1031: "thing"}
    ).items():
        words[token_id] = word
    transformers.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(
        tmp_path
    )
    swin = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
    )
    bert = transformers.BertConfig(
        vocab_size=1040, hidden_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    sizes = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 32, "num_queries": 90}
    config = transformers.GroundingDinoConfig(backbone_config=swin, text_config=bert, **sizes)
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(tmp_path)
    return {"source": "grounding_dino", "weights": str(tmp_path), "side": 128}


@pytest.mark.parametrize("size", [(1600, 190), (3, 2000)])
@pytest.mark.parametrize("side", [64, None])
def test_grounding_dino_accepts_fewer_positions_than_queries(grounding_dino, size, side):
    assert_valid_proposals(
        Proposer(ProposalSettings(**grounding_dino | {"side": side}))(IMAGE.resize(size))
    )


def test_grounding_dino_rejects_a_long_prompt(grounding_dino):
    with pytest.raises(CiodError, match=r"proposals\.prompt has 257 tokens.* at most 256"):
        Proposer(ProposalSettings(prompt="thing " * 254, **grounding_dino))(IMAGE)


@pytest.mark.parametrize("size", [(128, 96), (333, 500), (2666, 300), (900, 900)])
def test_the_coco_size_agrees_with_transformers(size):
    image = IMAGE.resize(size)
    processor = transformers.GroundingDinoImageProcessor(do_normalize=False, do_rescale=False)
    expected = processor(image, return_tensors="pt").pixel_values[0].permute(1, 2, 0).numpy()
    actual = resize_to_coco_size(image)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected.astype(float)).mean() < 1


def test_grounding_dino_through_the_library(grounding_dino):
    def propose_with_prompt(prompt):
        return Proposer(ProposalSettings(prompt=prompt, **grounding_dino))(IMAGE)

    assert_valid_proposals(propose_with_prompt("generic"))
    assert np.array_equal(propose_with_prompt("generic"), propose_with_prompt("Generic."))
    assert not np.array_equal(propose_with_prompt("generic"), propose_with_prompt("thing"))


def test_mask_rcnn_agrees_with_torchvision(tmp_path):
    torch.manual_seed(0)
    model = maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=3, min_size=128, max_size=128)
    save_file(stabilize_batch_norm(model).state_dict(), tmp_path / "model.safetensors")
    rows = Proposer(ProposalSettings(source="mask_rcnn", weights=str(tmp_path), side=128))(IMAGE)
    assert_valid_proposals(rows)
    model.roi_heads.mask_roi_pool = None
    with torch.no_grad():
        (expected,) = model.eval()([torch.tensor(np.asarray(IMAGE)).permute(2, 0, 1) / 255])
    assert (
        compute_iou(rows[:10, :4] * [128, 96, 128, 96], expected["boxes"].numpy()).max(1).min()
        > 0.99
    )


def test_wrong_mask_rcnn_weights_name_the_parameter(tmp_path):
    save_file({"other": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(CiodError, match=r"proposals\.weights"):
        Proposer(ProposalSettings(source="mask_rcnn", weights=str(tmp_path)))(IMAGE)


@pytest.fixture(scope="module")
def faster_rcnn(tmp_path_factory):
    """torchvision's own model with random weights, and the directory that holds them."""
    torch.manual_seed(0)
    model = fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=96, max_size=128).eval()
    directory = tmp_path_factory.mktemp("rcnn")
    save_file(stabilize_batch_norm(model).state_dict(), directory / "model.safetensors")
    images, _ = model.transform([torch.tensor(np.asarray(IMAGE)).permute(2, 0, 1) / 255])
    return model.requires_grad_(False), images, str(directory)


def test_the_rpn_agrees_with_torchvision(faster_rcnn):
    model, images, directory = faster_rcnn
    rows = Proposer(ProposalSettings(source="rpn", weights=directory, side=128, boxes=50))(IMAGE)
    assert_valid_proposals(rows)
    (expected,), _ = model.rpn(images, model.backbone(images.tensors))
    assert compute_iou(rows[:, :4] * [128, 96, 128, 96], expected[:60].numpy()).max(1).min() > 0.99


def test_the_rpn_defaults_to_torchvisions_preprocessing(faster_rcnn):
    model, _, directory = faster_rcnn
    image = IMAGE.resize((1333, 70))
    rows = Proposer(ProposalSettings(source="rpn", weights=directory, boxes=50))(image)
    transform = GeneralizedRCNNTransform(800, 1333, IMAGENET_MEAN, IMAGENET_STD).eval()
    images, _ = transform([torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255])
    (expected,), _ = model.rpn(images, model.backbone(images.tensors))
    assert (
        compute_iou(rows[:, :4] * np.tile(image.size, 2), expected[:60].numpy()).max(1).min() > 0.99
    )


def test_the_faster_rcnn_backbone_is_the_rpns_first_convolution(faster_rcnn):
    model, images, directory = faster_rcnn
    actual = Backbone(BackboneSettings(name="faster_rcnn", weights=directory, min_side=128))(IMAGE)
    expected = model.rpn.head.conv(model.backbone(images.tensors)["3"])[0].permute(1, 2, 0)
    assert actual.shape == (3, 4, 256)
    assert torch.cosine_similarity(torch.tensor(actual).float(), expected, dim=2).min() > 0.999


def test_the_rpn_takes_any_width_and_the_dissertations_15_anchors(tmp_path):
    torch.manual_seed(0)
    generator = AnchorGenerator([(32, 64, 128, 256, 512)] * 5, [(0.5, 1, 2)] * 5)
    options = {"min_size": 96, "max_size": 128}
    model = create_faster_rcnn(18, 2, 24, 0, rpn_anchor_generator=generator, **options).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    rows = Proposer(ProposalSettings(source="rpn", weights=str(tmp_path), side=128, boxes=9))(IMAGE)
    with torch.no_grad():
        images, _ = model.transform([torch.tensor(np.asarray(IMAGE)).permute(2, 0, 1) / 255])
        (expected,), _ = model.rpn(images, model.backbone(images.tensors))
    assert compute_iou(rows[:, :4] * [128, 96, 128, 96], expected[:20].numpy()).max(1).min() > 0.99


def test_a_padded_pyramid_has_torchvisions_input(faster_rcnn, monkeypatch):
    model, _, directory = faster_rcnn
    backbone = Backbone(BackboneSettings(name="faster_rcnn", weights=directory, min_side=64))
    inputs, image = [], IMAGE.crop((0, 0, 100, 70))

    def record_pixels(pixels):
        inputs.append(pixels)
        return np.zeros((pixels.shape[0] // 32, pixels.shape[1] // 32, 256), np.float16)

    monkeypatch.setattr(backbone, "extract_from_pixels", record_pixels)
    padded, stretched = (Pyramid(backbone, AnchorSettings(padding=flag)) for flag in (True, False))
    array = padded(image)
    (level,) = Pyramid.split_levels(array)
    assert (level.features.shape[:2], level.image_size) == ((3, 4), (100 / 32, 70 / 32))
    assert array.nbytes == padded.estimate_stored_bytes(*image.size)
    assert padded.fingerprint != stretched.fingerprint
    assert Pyramid.split_levels(stretched(image))[0].image_size == (3, 2)

    def normalize_pixels(pixels):
        return model.transform.normalize(torch.tensor(np.asarray(pixels)).permute(2, 0, 1) / 255)

    (expected,) = model.transform.batch_images([normalize_pixels(image)])
    torch.testing.assert_close(normalize_pixels(inputs[0]), expected, atol=0.01, rtol=0)
