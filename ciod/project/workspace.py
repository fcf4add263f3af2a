"""What every stage and study receives: the parameters, the data set's location and the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ciod.networks.extractor import Extractor
from ciod.project import paths
from ciod.project.index_files import read_index, read_samples
from ciod.project.params import Params, read_params
from ciod.project.timings import StageTimer
from ciod.runtime.environment import read_runtime_config
from ciod.runtime.filesystem import write_bytes
from ciod.store.artifact_store import ArtifactStore
from ciod.store.region_cache import RegionCache
from ciod.store.sources import ArraySource, PackSource
from ciod.structures.sample import Sample


@dataclass(frozen=True)
class Workspace:
    """The context of one stage. Its dependencies and outputs are in the working directory.

    Attributes:
        root_directory: The user's project. Under `dvc exp run --temp` or `--queue`, the working
            directory is a copy of it, without the data set, the store or any other untracked file.
        params: The content of params.yaml, with absolute paths of local weights.
        dataset_path: The data set on this machine.
        timer: Receives the stage's image counts.
    """

    root_directory: Path
    params: Params
    dataset_path: Path
    timer: StageTimer = field(default_factory=StageTimer)

    @property
    def store(self) -> ArtifactStore:
        """The packs of all experiments."""
        return ArtifactStore(self.root_directory / paths.STORE_DIRECTORY)

    @property
    def crop_cache(self) -> RegionCache:
        """The crop network's outputs, of all experiments."""
        max_bytes = int(read_runtime_config().cache_gigabytes * 1e9)
        return RegionCache(self.root_directory / paths.CROP_CACHE_DIRECTORY, max_bytes)

    def read_samples(self, name: str) -> list[Sample]:
        """Return the samples of `train`, `validation` or `groups/NAME`, sorted by digest."""
        return read_samples(name, self.dataset_path)

    def store_arrays(
        self, extractor: Extractor | None, samples: Sequence[Sample], output_directory: Path
    ) -> None:
        """Fill a stage's output with an extractor's packs, computing only the missing images."""
        if extractor:
            computed_count = self.store.extract(extractor, samples, output_directory)
            self.timer.count_images(computed_count, len({sample.digest for sample in samples}))
        else:  # DVC requires every output to exist.
            write_bytes(output_directory / "none", b"The parameters do not call for this store.\n")


def load_workspace() -> Workspace:
    """Read params.yaml in the working directory, and `DVC_ROOT` and `CIOD_DATA`."""
    root_directory, params = read_runtime_config().dvc_root.resolve(), read_params(paths.PARAMS)
    dataset_path = params.data.locate_dataset(root_directory)
    return Workspace(root_directory, _resolve_weights(params, root_directory), dataset_path)


def create_output_sources(array_names: Iterable[str]) -> dict[str, ArraySource]:
    """Return a source for each extractor's name, which is also its output directory in data/."""
    steps = read_index("quantization")
    return {name: PackSource(paths.DATA / name, steps.get(name)) for name in array_names}


def _resolve_weights(params: Params, root_directory: Path) -> Params:
    sections = {}
    for name in ("backbone", "proposals", "crops", "open_world"):
        section = getattr(params, name)
        if (
            section.weights
            and (path := root_directory / Path(section.weights).expanduser()).exists()
        ):
            sections[name] = section.model_copy(update={"weights": str(path)})
    return params.model_copy(update=sections)
