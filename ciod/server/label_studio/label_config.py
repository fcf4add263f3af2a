"""Match a project's labeling configuration with the model's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from ciod.errors import CiodError

MAX_CONFIG_LENGTH = 1_000_000


@dataclass(frozen=True)
class BoxControl:
    """A `<RectangleLabels>` tag, and the `<Image>` tag that it applies to.

    Attributes:
        name: The former's name, which is a result's `from_name`.
        image_name: The latter's name, which is a result's `to_name`.
        data_key: The key of the image's URL in a task's `data`.
        labels_by_class: The label of each class that has one.
    """

    name: str
    image_name: str
    data_key: str
    labels_by_class: Mapping[str, str]


def find_box_control(label_config: str, classes: Sequence[str]) -> BoxControl:
    """Return the first `<RectangleLabels>` tag that has a label for any of `classes`.

    Raises:
        CiodError: `label_config` is not valid XML, or has no such tag.
    """
    if len(label_config) > MAX_CONFIG_LENGTH or "<!DOCTYPE" in label_config:
        raise CiodError(
            f"The labeling configuration has a DOCTYPE, or over {MAX_CONFIG_LENGTH:,} characters."
        )
    try:
        root = ElementTree.fromstring(label_config)
    except (ElementTree.ParseError, ValueError) as error:
        raise CiodError(f"The labeling configuration is not valid XML: {error}") from error
    image_values = {tag.get("name"): tag.get("value", "") for tag in root.iter("Image")}
    for tag in root.iter("RectangleLabels"):
        name, image_name = tag.get("name"), tag.get("toName", "")
        value = image_values.get(image_name, "")
        if name and value.startswith("$") and (labels_by_class := _match_labels(tag, classes)):
            return BoxControl(name, image_name, value.removeprefix("$"), labels_by_class)
    raise CiodError(
        'The labeling configuration needs an <Image value="$KEY">, and a <RectangleLabels> for it '
        f"with a <Label> for at least one of the model's classes: {', '.join(classes)}."
    )


def _match_labels(control: ElementTree.Element, classes: Sequence[str]) -> dict[str, str]:
    if control.get("value", "").startswith("$"):  # each task supplies its own labels
        return {name: name for name in classes}
    labels_by_name: dict[str, str] = {}
    for tag in control.findall("Label") + control.findall("View//Label"):
        value = tag.get("value", "")
        label = tag.get("alias") or value  # results hold the alias, if there is one
        labels_by_name.setdefault(value, label)
        for name in filter(None, map(str.strip, tag.get("predicted_values", "").split(","))):
            labels_by_name[name] = label
    labels_by_folded_name = {name.casefold(): label for name, label in labels_by_name.items()}
    return {
        name: match
        for name in classes
        if (match := labels_by_name.get(name) or labels_by_folded_name.get(name.casefold()))
    }
