"""What every study receives: its parameters, the samples, the groups and the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ciod.backbones.backbone import Backbone
from ciod.engine.extractors import create_feature_extractors
from ciod.networks.extractor import Extractor
from ciod.project import paths
from ciod.project.index_files import read_groups
from ciod.project.params import read_yaml
from ciod.project.workspace import Workspace
from ciod.settings import Settings
from ciod.store.quantization import get_quantization_step
from ciod.store.sources import ArraySource, PackSource
from ciod.structures.sample import Sample
from ciod.studies.params import StudyParams


@dataclass(frozen=True)
class Study:
    """The context of one study.

    Attributes:
        workspace: The project, with its main parameters.
        params: The studies' own parameters.
        output_directory: Where the tables and plots go.
        groups: The classes of each group by its name, in learning order.
        train: The training samples, sorted by digest.
        validation: The validation samples, sorted by digest.
    """

    workspace: Workspace
    params: StudyParams
    output_directory: Path
    groups: Mapping[str, list[str]]
    train: list[Sample]
    validation: list[Sample]

    @cached_property
    def classes(self) -> list[str]:
        """The classes of all groups, sorted."""
        return sorted({name for classes in self.groups.values() for name in classes})

    def get_stored_sources(
        self, extractors: Mapping[str, Extractor], samples: Sequence[Sample]
    ) -> dict[str, ArraySource]:
        """Return a source for each extractor, after computing the samples that the store lacks."""
        store, sources = self.workspace.store, dict[str, ArraySource]()
        for name, extractor in extractors.items():
            store.extract(extractor, samples, paths.DATA / "studies" / name)
            sources[name] = PackSource(
                store.root / extractor.fingerprint, get_quantization_step(extractor)
            )
        return sources

    def get_feature_sources(
        self, settings: Settings, samples: Sequence[Sample]
    ) -> dict[str, ArraySource]:
        """Return the sources of the feature maps of `samples` at the input size of `settings`."""
        extractors = create_feature_extractors(settings, Backbone(settings.backbone))
        return self.get_stored_sources(extractors, samples)


def load_study(workspace: Workspace, name: str) -> Study:
    """Read the studies' parameters and the output of the `index` stage."""
    return Study(
        workspace,
        StudyParams.parse(read_yaml(paths.STUDY_PARAMS), str(paths.STUDY_PARAMS)),
        paths.REPORTS / "studies" / name,
        {group.name: group.classes for group in read_groups()},
        workspace.read_samples("train"),
        workspace.read_samples("validation"),
    )
