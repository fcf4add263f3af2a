"""Class ids. A class keeps its id through every edit, and no other class ever receives it."""

from collections.abc import Iterable

from pydantic import Field

from ciod.runtime.hashing import hash_json
from ciod.settings import StrictModel

RETIRED = ""


class ClassTable(StrictModel):
    """The id of each class. The aliases are the stored keys.

    >>> table = ClassTable().with_classes(["dog"]).with_classes(["cat"])
    >>> table.names, table.with_classes(["cat", "dog"]).names
    (('', 'cat'), ('dog', 'cat'))

    Attributes:
        names: By id. `RETIRED` stands for a class that was removed.
        retired_ids: The ids of removed classes by a hash of the name, for a class that returns.
    """

    names: tuple[str, ...] = Field(default=(), alias="names")
    retired_ids: dict[str, int] = Field(default={}, alias="retired")

    @property
    def ids(self) -> dict[str, int]:
        """The id of each current class, by name."""
        return {name: class_id for class_id, name in enumerate(self.names) if name != RETIRED}

    def with_classes(self, class_names: Iterable[str]) -> ClassTable:
        """Return the table of exactly these classes. New ones are appended in the given order."""
        ids, names = self.ids, [RETIRED] * len(self.names)
        retired_ids = self.retired_ids | {hash_json(name): ids[name] for name in ids}
        for name in dict.fromkeys(class_names):
            if (class_id := retired_ids.pop(hash_json(name), None)) is None:
                names.append(name)
            else:
                names[class_id] = name
        return ClassTable(names=tuple(names), retired=retired_ids)

    def with_name(self, old_name: str, new_name: str) -> ClassTable:
        """Give `old_name`'s id to `new_name`, unless `new_name` is a current class."""
        if new_name in self.names:
            return self
        names = tuple(new_name if name == old_name else name for name in self.names)
        return ClassTable(names=names, retired=self.retired_ids).with_classes(filter(None, names))
