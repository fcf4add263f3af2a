from PIL import Image

from ciod.datasets import read_dataset
from ciod.project.grouping import GroupOptions, count_class_images

NAMES = {"n01": "accordion", "n02": "hot_dog", "n03": "sea_lion", "n04": "yak"}


def write_image(root, split, name, ids):
    image, xml = (root / top / "DET" / split / name for top in ("Data", "Annotations"))
    for path in (image, xml):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40 + len(list(root.rglob("*.JPEG"))), 30)).save(f"{image}.JPEG", "JPEG")
    box = "<bndbox><xmin>1</xmin><xmax>20</xmax><ymin>1</ymin><ymax>10</ymax></bndbox>"
    objects = "".join(f"<object><name>{each}</name>{box}</object>" for each in ids or [])
    if ids is not None:
        xml.with_suffix(".xml").write_text(f"<annotation>{objects}</annotation>")
    with (root / f"ImageSets/DET/{split}.txt").open("a") as listing:
        listing.write(f"{name} 1\n")


def test_the_challenges_layout_and_the_class_filter(tmp_path):
    for directory in ("ImageSets/DET", "devkit/data"):
        (tmp_path / directory).mkdir(parents=True)
    lines = (f"{key} {number} {name}\n" for number, (key, name) in enumerate(NAMES.items(), 1))
    (tmp_path / "devkit/data/map_det.txt").write_text("".join(lines))
    write_image(tmp_path, "train", "ILSVRC2013_train/n01/n01_1", ["n01", "n02", "n03"])
    write_image(tmp_path, "train", "ILSVRC2014_train_0000/a", ["n01", "n02", "n03", "n04"])
    write_image(tmp_path, "train", "ILSVRC2013_train_extra0/b", None)
    write_image(tmp_path, "val", "ILSVRC2012_val_1", ["n03"])
    write_image(tmp_path, "val", "ILSVRC2012_val_2", [])

    dataset = read_dataset(tmp_path)
    assert len(dataset.get_train_samples()) == 2
    assert sorted(sample.labels for sample in dataset.get_validation_samples()) == [
        (),
        ("sea lion",),
    ]
    options = GroupOptions("1x2", min_images=2, drop_coco=True)
    groups, _ = options.plan_groups(count_class_images(dataset.get_train_samples()))
    assert groups == [["accordion"], ["sea lion"]]
