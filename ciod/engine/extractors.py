"""The extractors that the settings require, by the name of the array that each computes."""

from collections.abc import Collection, Iterable

from ciod.backbones.backbone import Backbone
from ciod.backbones.views import create_view_extractor
from ciod.errors import ModelError
from ciod.methods.registry import create_learned_proposer, create_method
from ciod.model.state import Model
from ciod.networks.crop_weights import compute_crop_digest, locate_crop_weights
from ciod.networks.extractor import Extractor
from ciod.networks.weights import is_same_weights
from ciod.proposals.proposer import Proposer
from ciod.settings import Settings
from ciod.structures.image_inputs import PROPOSALS
from ciod.structures.plan import GroupPlan, View


def create_model_backbone(model: Model) -> Backbone:
    """Return the backbone that a model's settings name.

    Raises:
        ModelError: If its weights or the crop network's differ from those of the model's groups.
    """
    backbone = Backbone(model.settings.backbone)
    if not is_same_weights(model.backbone_digest, backbone.weights_digest):
        raise ModelError(
            f"{backbone.source} holds other weights than the model learned with. "
            "Set backbone.weights to a directory with the original ones."
        )
    if model.crop_digests and model.settings.crops.enabled:
        weights = locate_crop_weights(model.settings.crops)
        if model.crop_digests != {compute_crop_digest(weights)}:
            raise ModelError(
                f"{weights.source} holds other weights than the model learned its crops with. "
                "Set crops.weights to a directory with the original ones."
            )
    return backbone


def create_training_extractors(
    settings: Settings, backbone: Backbone, plan: GroupPlan
) -> dict[str, Extractor]:
    """Return the extractors that learning a group with this plan needs."""
    return _create_view_extractors(settings, backbone, create_method(settings).list_views(plan))


def create_feature_extractors(
    settings: Settings, backbone: Backbone, plans: Iterable[GroupPlan] = ()
) -> dict[str, Extractor]:
    """Return the backbone at each input size of `plans`, or else at that of `settings`."""
    side_ranges = {plan.side_range for plan in plans} or {settings.backbone.side_range}
    return _create_view_extractors(settings, backbone, map(View, sorted(side_ranges)))


def uses_proposals(settings: Settings, plans: Iterable[GroupPlan]) -> bool:
    """Return whether a model runs its proposal source, given the plans of its groups."""
    if settings.has_automatic_proposals:
        return {plan.proposal_source for plan in plans} != {"none"}
    return settings.proposals.source != "none"


def create_proposal_extractors(
    settings: Settings, plans: Iterable[GroupPlan] = ()
) -> dict[str, Extractor]:
    """Return the extractor of a pretrained proposal source, if groups with `plans` need one."""
    if not uses_proposals(settings, plans) or create_learned_proposer(settings):
        return {}
    return {PROPOSALS: Proposer(settings.proposals)}


def create_inference_extractors(
    settings: Settings, backbone: Backbone, plans: Collection[GroupPlan] = ()
) -> dict[str, Extractor]:
    """Return all extractors that detecting the classes of groups with these plans needs."""
    feature_extractors = create_feature_extractors(settings, backbone, plans)
    return feature_extractors | create_proposal_extractors(settings, plans)


def _create_view_extractors(
    settings: Settings, backbone: Backbone, views: Iterable[View]
) -> dict[str, Extractor]:
    """Return the extractor of each view, and those of a learned proposer."""
    proposer = create_learned_proposer(settings)
    return {
        view.get_array_name(settings.backbone): create_view_extractor(backbone, view)
        for view in views
    } | (proposer.create_extractors(backbone) if proposer else {})
