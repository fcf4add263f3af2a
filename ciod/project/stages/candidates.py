"""`candidates`: store each step's boxes and scores, so that a change to PPCA only rescores them."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile

import numpy as np

from ciod.engine.candidates import CandidateGenerator
from ciod.model.tensor_file import load_arrays
from ciod.project import paths
from ciod.project.index_files import read_groups, read_index
from ciod.project.workspace import Workspace, create_output_sources
from ciod.runtime.filesystem import read_json, write_json
from ciod.runtime.hashing import hash_file, hash_json
from ciod.store.pack import CorruptPackError, PackEntry, index_entries
from ciod.structures.candidates import unstack_candidates
from ciod.structures.sample import Sample


def store_candidates(workspace: Workspace) -> None:
    """Store the candidates of all steps in each validation image that the store lacks.

    The steps before the first one that changed are copied from the last run's packs.
    """
    params, samples = workspace.params, workspace.read_samples("validation")
    heads_paths = [paths.get_heads_path(step) for step, _ in enumerate(read_groups(), 1)]
    extractor_fingerprints = read_index("detecting-arrays")
    settings_key = [
        extractor_fingerprints,
        params.model_dump(
            include={"classifier", "anchors", "proposals", "crops"},
            # Local paths. The extractors and the heads follow their digests.
            exclude={"proposals": {"weights"}, "crops": {"weights"}},
        ),
        read_index("detecting-code"),
    ]
    step_keys = [hash_json([settings_key, hash_file(path)]) for path in heads_paths]
    record_path = workspace.root_directory / paths.CANDIDATE_KEYS
    previous_keys = read_json(record_path) if record_path.exists() else []
    key_pairs = zip(step_keys, previous_keys, strict=False)
    equal_count = len(list(takewhile(lambda pair: pair[0] == pair[1], key_pairs)))
    previous_directory = workspace.store.root / hash_json(previous_keys)
    previous_entries = index_entries(previous_directory) if equal_count else {}

    generator = CandidateGenerator(params.settings, list(map(load_arrays, heads_paths)))
    sources = create_output_sources(extractor_fingerprints)
    job = partial(_predict_steps, generator, previous_entries, equal_count, list(sources))
    computed_count = workspace.store.compute_missing(
        hash_json(step_keys), job, samples, list(sources.values()), paths.CANDIDATES
    )
    write_json(record_path, step_keys)
    workspace.timer.count_images(computed_count, len(samples))


def _predict_steps(
    generator: CandidateGenerator,
    previous_entries: Mapping[str, PackEntry],
    equal_count: int,
    array_names: Sequence[str],
    sample: Sample,
    *arrays: np.ndarray,
) -> np.ndarray:
    steps = []
    if entry := previous_entries.get(sample.digest):
        with contextlib.suppress(CorruptPackError):
            steps = unstack_candidates(entry.read(), generator.method.embedding_dtype)[:equal_count]
    return generator.predict_stacked(array_names, sample, *arrays, known=steps)
