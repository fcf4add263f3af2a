"""Store each step's boxes and ridge scores, so that a change to PPCA only rescores them."""

from functools import partial

from safetensors.numpy import load_file

from ciod.engine.candidates import CandidateGenerator
from ciod.project import paths
from ciod.project.params import Params
from ciod.runtime.filesystem import read_json
from ciod.runtime.hashing import hash_file, hash_json
from pipeline import costs
from pipeline.workspace import SHELF, heads_path, read_index, read_samples, read_steps, run, stored


def candidates(params: Params) -> None:
    heads = [heads_path(step) for step in range(len(read_steps()))]
    extracted = read_json(paths.BACKBONE) | read_index("proposers")
    sections = params.model_dump(include={"classifier", "anchors"})
    limits = (
        params.proposals.max_proposals,
        params.proposals.min_objectness,
        params.proposals.source == "anchors",
    )
    inputs = extracted, sections, limits, read_index("detecting-code")
    fingerprint = hash_json([*inputs, *map(hash_file, heads)])
    generator = CandidateGenerator(params.settings, list(map(load_file, heads)))
    job = partial(generator.predict_stacked, list(extracted))
    sources = list(stored(extracted).values())
    samples = read_samples("validation", params)
    costs.count(
        SHELF.compute_missing(fingerprint, job, samples, sources, paths.CANDIDATES), len(samples)
    )


if __name__ == "__main__":
    run(candidates)
