"""Create the method and the learned proposer that the settings name. This imports no torch."""

from collections.abc import Callable

from ciod.methods.base import LearnedProposer, Method
from ciod.methods.ppca.method import PpcaMethod
from ciod.methods.ridge.method import RidgeMethod
from ciod.settings import Settings
lazy from ciod.methods.anchors.proposer import AnchorProposer

# By `classifier.method`.
METHODS: dict[str, Callable[[Settings], Method]] = {
    "default": RidgeMethod,
    "dissertation": PpcaMethod,
}


def create_method(settings: Settings) -> Method:
    """Return the method that `classifier.method` names."""
    return METHODS[settings.classifier.method](settings)


def create_learned_proposer(settings: Settings) -> LearnedProposer | None:
    """Return the proposer that `proposals.source` names, or None if that source is not learned."""
    return AnchorProposer(settings) if settings.proposals.source == "anchors" else None
