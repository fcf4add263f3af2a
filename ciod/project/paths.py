"""The paths of a project, relative to its root. dvc.yaml names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
LOCK = Path("dvc.lock")
PIPELINE = Path("pipeline")
STUDIES = PIPELINE / "studies"
STUDY_PARAMS = STUDIES / "params.yaml"
DATA = Path("data")
REPORTS = Path("reports")

# Outputs of the stages.
INDEX = DATA / "index"
FEATURES = DATA / "features"
VIEWS = DATA / "views"  # has a directory of packs for each input size and view
PYRAMID = DATA / "pyramid"
FEATURE_FINGERPRINTS = DATA / "features.json"
PROPOSALS = DATA / "proposals"
CLIP_FEATURES = DATA / "meanings"
STATISTICS = DATA / "raves"
HEADS = DATA / "heads"
CANDIDATES = DATA / "candidates"
MODEL = DATA / "model"
EXPORT = DATA / "export"
PICTURE_LIST = DATA / "pictures.json"
REPORT = REPORTS / "index.html"
SUMMARY = REPORTS / "summary.txt"
PLOTS = REPORTS / "plots"
CROPS = REPORTS / "crops"
DETECTIONS = REPORTS / "detections"
PACK_OUTPUTS = FEATURES, VIEWS, PYRAMID, PROPOSALS, CLIP_FEATURES, CANDIDATES

# Written by every stage, and not tracked by DVC.
TIMINGS_DIRECTORY = DATA / "costs"

# Not tracked by DVC, and shared by all experiments of a workspace.
STORE_DIRECTORY = DATA / "store"
CROP_CACHE_DIRECTORY = STORE_DIRECTORY / "crops"
DEMO_DIRECTORY = DATA / "demo"
INDEX_CACHE_DIRECTORY = DATA / "memory"
HEADS_CACHE_DIRECTORY = INDEX_CACHE_DIRECTORY / "heads"
CANDIDATE_KEYS = INDEX_CACHE_DIRECTORY / "candidate-keys.json"  # of the last run's steps
CHECKPOINT_DIRECTORY = DATA / "unfinished"
RESCUE_DIRECTORY = DATA / "rescued"


def get_statistics_path(group_name: str) -> Path:
    """Return the output of the stage `raves@group_name`."""
    return STATISTICS / f"{group_name}.safetensors"


def get_heads_path(step: int) -> Path:
    """Return the file of the heads after the first `step` groups."""
    return HEADS / f"step-{step}.safetensors"
