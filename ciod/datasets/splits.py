"""Interpret split names: `valid`, `val2017` and `Validation` all have the role `val`."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from ciod.errors import DatasetError, suggest_name

UNSPLIT = "all"  # images outside any split, in a set that has none
REMAINDER = "unsplit"  # the same, in a set that has some

_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?\d*", re.IGNORECASE)
_FILLER = re.compile(r"obj|data|set|images?|imgs?|labels?|annotations?|annots?", re.IGNORECASE)
_ROLES_FOR = {"train": ("train", "trainval"), "validation": ("val", "test")}


@lru_cache(maxsize=1024)
def parse_split_name(directory: str) -> str | None:
    """Return the split that a directory name denotes, such as `train` for `obj_train_data`."""
    name = "".join(word for word in re.split(r"[\W_]", directory) if not _FILLER.fullmatch(word))
    return name if _SPLIT.fullmatch(name) else None


def find_first_split(directories: Iterable[str]) -> str:
    """Return the first split that any of `directories` denotes, else `UNSPLIT`."""
    return next(filter(None, map(parse_split_name, directories)), UNSPLIT)


def get_role(name: str) -> str | None:
    """Return train, trainval, val or test, or None for any other name."""
    match = _SPLIT.fullmatch(parse_split_name(name) or "")
    return match[1].lower() if match else None


def find_matching_splits(names: Collection[str], requested: str) -> list[str]:
    """Return the best matches for a split name, or for the purpose `train` or `validation`."""
    folded_name = requested.strip().casefold()
    choices = [
        [n for n in names if n == requested],
        [n for n in names if n.casefold() == folded_name],
    ]
    if get_role(folded_name) and not folded_name[-1].isdigit():  # val2014 must not find val2017
        for requested_role in _ROLES_FOR.get(folded_name, [get_role(folded_name)]):
            choices.append([name for name in names if get_role(name) == requested_role])
    if folded_name == "train":
        choices.append([name for name in names if name == REMAINDER or len(names) == 1])
    return next(filter(None, choices), [])


def select_split(names: Collection[str], requested: str, source: object) -> str:
    """Return the one split that matches `requested`.

    Raises:
        DatasetError: No split or several splits match. The message names `source`.
    """
    matches = find_matching_splits(names, requested)
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = f"has several {requested} splits: {', '.join(matches)}. Name one with --split."
    elif requested == "validation":
        problem = (
            "has no validation split (val, valid or test). To score it anyway, on images that "
            f"may have been learned, name a split with --split: {', '.join(names)}."
        )
    else:
        problem = f"has no split {requested!r}. {suggest_name(requested, names)}"
    raise DatasetError(f"{source} {problem}")
