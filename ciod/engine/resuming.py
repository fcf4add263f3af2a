"""Compute a group's statistics from its checkpoint, with the same bits as from nothing."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ciod.engine.accumulation import GroupAccumulator, RowMismatchError, RowSampler
from ciod.engine.checkpoint import Checkpoint, Part
from ciod.errors import CiodError
from ciod.model.image_records import ImageRecord, decode_records
from ciod.store.sources import ArraySource
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


class KnownImages(NamedTuple):
    """Images whose former rows can be computed again, even if they have left the group.

    Attributes:
        samples: They give the files. Their labels are not used.
        sources: The source of each view, by array name.
    """

    samples: Sequence[Sample]
    sources: Mapping[str, ArraySource]


def resume_group(
    sampler: RowSampler, samples: Sequence[Sample], checkpoint: Checkpoint, known: KnownImages
) -> GroupAccumulator:
    """Return the statistics of `samples`, and save them as the checkpoint."""
    total = _update_finished_part(sampler, samples, checkpoint, known)
    total = total or _accumulate_with_progress(sampler, samples, checkpoint)
    checkpoint.save(Part.FINISHED, total.to_arrays())
    return total


def _update_finished_part(
    sampler: RowSampler, samples: Sequence[Sample], checkpoint: Checkpoint, known: KnownImages
) -> GroupAccumulator | None:
    """Return None if the last run's statistics cannot be updated exactly, or save no work."""
    if not (arrays := checkpoint.read(Part.FINISHED)):
        return None
    records = decode_records(arrays)
    unchanged = _match_records(records, samples)
    outdated_digests = sorted(records.keys() - unchanged)
    if len(outdated_digests) >= len(unchanged):
        return None
    files = {sample.digest: sample for sample in known.samples}
    if missing_count := sum(digest not in files for digest in outdated_digests):
        log.info("Learning all images again, since %d were removed.", missing_count)
        return None
    try:
        _verify_rows(sampler, unchanged)
        removed = replace(sampler, sources=known.sources).reproduce(
            [(records[digest], files[digest]) for digest in outdated_digests]
        )
    except CiodError as error:
        log.info("%s Learning all images again.", error)
        return None
    log.info("Reusing the sums of %d unchanged image(s).", len(unchanged))
    total = sampler.create_accumulator()
    total.add_arrays(arrays)
    del arrays
    new_samples = [sample for sample in samples if sample.digest not in unchanged]
    total.replace_images(removed, _accumulate_with_progress(sampler, new_samples, checkpoint))
    if total.statistics.is_canonical:
        return total
    log.info("Learning all images again, since a class or a stratum has lost too many rows.")
    return None


def _accumulate_with_progress(
    sampler: RowSampler, samples: Sequence[Sample], checkpoint: Checkpoint
) -> GroupAccumulator:
    """Return the statistics of `samples`, including those that interrupted runs have saved."""
    restored = sampler.create_accumulator()
    for part in (Part.INTERRUPTED, Part.RUNNING):
        arrays = checkpoint.read(part) or {}
        records = decode_records(arrays)
        unchanged = _match_records(records, samples)
        if (
            records
            and len(unchanged) == len(records)
            and unchanged.keys().isdisjoint(restored.records)
        ):
            try:
                _verify_rows(sampler, unchanged)
            except RowMismatchError:
                continue
            restored.add_arrays(arrays)
    if not restored.records:
        return sampler.accumulate(samples, checkpoint)
    del arrays
    log.info("Resuming after %d image(s).", len(restored.records))
    checkpoint.save(Part.INTERRUPTED, restored.to_arrays())
    remaining = [sample for sample in samples if sample.digest not in restored.records]
    restored.add_arrays(sampler.accumulate(remaining, checkpoint).to_arrays())
    return restored


def _match_records(
    records: Mapping[str, ImageRecord], samples: Sequence[Sample]
) -> dict[str, tuple[ImageRecord, Sample]]:
    """Pair each record with the sample that has its image and labels, by image digest."""
    return {
        sample.digest: (record, sample)
        for sample in samples
        if (record := records.get(sample.digest)) and record.matches(sample)
    }


def _verify_rows(sampler: RowSampler, images: Mapping[str, tuple[ImageRecord, Sample]]) -> None:
    """Reproduce one image's rows. That detects what no key covers, such as another CPU."""
    sampler.reproduce([max(images.values(), key=lambda pair: len(pair[1].labels))])
