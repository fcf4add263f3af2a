"""Notes that tell the user what was corrected, left out or assumed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from ciod.datasets.records import BoxCorrection
from ciod.datasets.splits import find_matching_splits, get_role
from ciod.structures.sample import Sample

_MAX_LISTED_PATHS = 5


def format_paths(paths: Collection[Path]) -> str:
    """List the first few of `paths`, and count the others."""
    listed = ", ".join(sorted(map(str, paths))[:_MAX_LISTED_PATHS])
    remaining_count = len(paths) - _MAX_LISTED_PATHS
    return f"{listed} and {remaining_count} more" if remaining_count > 0 else listed


def describe_images(split: str, remark: str, images: Collection[Path]) -> str:
    """Create the note that `remark`, a plural predicate, applies to `images`."""
    return f"In {split}, {len(images)} image(s) {remark} ({format_paths(images)})."


def describe_corrections(corrections: Sequence[BoxCorrection]) -> Iterator[str]:
    """Yield a count of the skipped and the clipped boxes, if there are any."""
    if counts := Counter((correction.action, correction.reason) for correction in corrections):
        parts = (
            f"{count} {action} ({reason})" for (action, reason), count in sorted(counts.items())
        )
        splits = ", ".join(dict.fromkeys(correction.split for correction in corrections))
        yield f"Boxes in {splits}: {', '.join(parts)}. `ciod inspect --json` lists their files."


def describe_leakage(splits: Mapping[str, Sequence[Sample]]) -> Iterator[str]:
    """Yield a note for each held-out split that shares images with the train split."""
    held_out = [name for name in splits if get_role(name) in ("val", "test")]
    for train, other in product(find_matching_splits(splits, "train"), held_out):
        train_digests = {sample.digest for sample in splits[train]}
        shared = [sample.path for sample in splits[other] if sample.digest in train_digests]
        if shared and train != other:
            yield (
                f"{len(shared)} image(s) of {other} are byte-identical to images of {train}, "
                f"which inflates scores on {other} (such as {shared[0]})."
            )


def describe_single_split(
    names: Sequence[str], only_split: str | None, path: Path, *, is_single_file: bool
) -> Iterator[str]:
    """Yield a note if the only split serves another purpose than its name states."""
    if len(names) != 1:
        return
    if get_role(names[0]) in ("val", "test"):
        if only_split in (None, "train"):
            yield f"{path} has no train split, so its {names[0]} split is what is learned."
    elif is_single_file and only_split != "train":
        yield f"{path} is not named as a validation split: scores on it may be on training images."


def describe_unused(images: Collection[Path], label_files: Collection[Path]) -> Iterator[str]:
    """Yield notes on the images and the label files that no split uses."""
    if images:
        yield f"{len(images)} image(s) are in no split's labels ({format_paths(images)})."
    if label_files:
        yield (
            f"{len(label_files)} file(s) look like labels, but were not used "
            f"({format_paths(label_files)})."
        )
