"""Divide classes into groups as the incremental-learning papers write it: `40+10x4`."""

import hashlib
import re
from collections.abc import Iterable, Mapping

from ciod.errors import DatasetError

_TERM = re.compile(r"\s*([1-9]\d{0,5})\s*(?:[x*\N{MULTIPLICATION SIGN}]\s*([1-9]\d{0,5})\s*)?")


def split_classes(
    classes: Iterable[str], protocol: str, seed: int | None = None
) -> list[list[str]]:
    """Groups of class names, taken in sorted order or shuffled by `seed`.

    >>> split_classes("abcde", "3+1x2")
    [['a', 'b', 'c'], ['d'], ['e']]
    """
    names = sorted(set(classes))
    sizes = parse_group_sizes(protocol)
    if sum(sizes) != len(names):
        half = len(names) // 2
        example = f"{len(names) - half}+{half}" if half else "1"
        raise DatasetError(
            f"The protocol {protocol!r} covers {sum(sizes)} classes, but the data set has "
            f"{len(names)}. One that fits is {example!r}."
        )
    if seed is not None:
        # A hash gives the same order on every version of Python and NumPy.
        names.sort(key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
    remaining = iter(names)
    return [sorted(next(remaining) for _ in range(size)) for size in sizes]


def filter_classes(
    image_counts: Mapping[str, int],
    protocol: str | None,
    min_image_count: int,
    avoided: Iterable[str],
) -> list[str]:
    """The dissertation's section 3.1: drop the classes with too few images, and avoided ones.

    A protocol that needs more classes keeps the avoided ones with the fewest images.

    >>> filter_classes({"cat": 9, "hot dog": 7, "yak": 1, "emu": 5}, "2", 2, ["cat", "hotdog"])
    ['emu', 'hot dog']
    """
    frequent_classes = sorted(
        (count, name) for name, count in image_counts.items() if count >= min_image_count
    )
    avoided_names = set(map(_strip_separators, avoided))
    kept_classes = [
        name for _, name in frequent_classes if _strip_separators(name) not in avoided_names
    ]
    avoided_classes = [
        name for _, name in frequent_classes if _strip_separators(name) in avoided_names
    ]
    missing_count = sum(parse_group_sizes(protocol)) - len(kept_classes) if protocol else 0
    return sorted(kept_classes + avoided_classes[: max(missing_count, 0)])


def _strip_separators(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def parse_group_sizes(protocol: str) -> list[int]:
    """Return the size of each group, or raise `DatasetError`."""
    sizes = []
    for term in str(protocol).lower().split("+"):
        if not (match := _TERM.fullmatch(term)):
            raise DatasetError(
                f"{protocol!r} is not a protocol. Join group sizes with +, and repeat one with x: "
                "'40+10x4' is a group of 40 classes, then 4 groups of 10."
            )
        sizes += [int(match[1])] * int(match[2] or 1)
    return sizes
