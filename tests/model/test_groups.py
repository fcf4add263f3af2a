import pytest

from ciod import ModelError
from ciod.model.groups import add_group, build_group, create_default_name, merge_groups
from tests.model.builders import create_group
from tests.support import create_sample


def list_images_by_group(groups):
    return {
        group.name: "".join(digest[0] for digest in group.class_indices_by_image)
        for group in groups
    }


def create_labeled_group(labels_by_image):
    samples = [
        create_sample(image, [[0, 0, 9, 9]] * len(labels), labels)
        for image, labels in labels_by_image.items()
    ]
    return build_group("g", samples, sorted(set().union(*labels_by_image.values())))[0]


def test_a_group_has_its_own_images_and_labels_and_the_background():
    samples = [
        create_sample("both", [[0, 0, 1, 1], [2, 2, 3, 3]], ["dog", "cat"]),
        create_sample("dog", [[0, 0, 1, 1]], ["dog"]),
        create_sample("empty"),
    ]
    group, selected = build_group("g", samples, ["cat"])
    assert {sample.path.stem: sample.labels for sample in selected} == {
        "both": ("cat",),
        "empty": (),
    }
    assert selected[0].boxes.tolist() == [[2, 2, 3, 3]]
    assert group.box_counts == {"cat": 1}


def test_the_id_ignores_the_order_of_images_and_boxes():
    boxes = [[0, 0, 1, 1], [2, 2, 3, 3]]
    forward = [create_sample("a", boxes, ["cat"] * 2), create_sample("b")]
    backward = [create_sample("b"), create_sample("a", boxes[::-1], ["cat"] * 2)]
    assert build_group("x", forward, ["cat"])[0].id == build_group("y", backward, ["cat"])[0].id


@pytest.mark.parametrize(
    ("new", "is_named", "replace", "expected"),
    [
        (create_group("g", "ab"), True, False, {"g": "ab"}),
        (create_group("other", "ab"), True, False, {"g": "ab"}),
        (create_group("g", "abc"), True, False, {"g": "abc"}),
        (create_group("g", "abc"), False, False, {"g": "abc"}),
        (create_group("g", "cd"), False, False, {"g": "ab", "g-2": "cd"}),
        (create_group("g", "cd"), True, False, "--replace"),
        (create_group("g", "cd"), True, True, {"g": "cd"}),
        (create_group("g", "bc"), False, False, "--group 'g'"),
        (create_group("other", "bc"), True, True, "--group 'g'"),
        (create_group("other", "ab", ["dog"]), True, False, {"g": "ab", "other": "ab"}),
        (create_group("other", "cd", ["cat", "dog"]), True, False, {"g": "ab", "other": "cd"}),
    ],
)
def test_adding_a_second_group(new, is_named, replace, expected):
    groups = [create_group("g", "ab")]
    if isinstance(expected, dict):
        groups = add_group(groups, new, is_named=is_named, replace=replace)
        assert list_images_by_group(groups) == expected
    else:
        with pytest.raises(ModelError, match=expected):
            add_group(groups, new, is_named=is_named, replace=replace)


@pytest.mark.parametrize(
    ("labels_by_image", "loss"),
    [
        ({"a": ["cat", "cat"], "b": ["cat"]}, r"the class\(es\) dog"),
        ({"a": ["cat", "dog"], "b": ["cat"]}, "1 of its 3 cat box"),
        ({"a": ["cat", "cat", "dog"], "b": []}, "1 of its 3 cat box"),
        ({"a": ["cat", "cat", "dog"], "b": [], "c": ["cat"]}, "labels of 1 image"),
    ],
)
def test_losing_classes_or_boxes_requires_replace(labels_by_image, loss):
    old = create_labeled_group({"a": ["cat", "cat", "dog"], "b": ["cat"]})
    new = create_labeled_group(labels_by_image)
    assert not old.is_superseded_by(new)
    with pytest.raises(ModelError, match=loss):
        add_group([old], new, is_named=True, replace=False)
    with pytest.raises(ModelError, match="--replace"):
        add_group([old], new, is_named=False, replace=False)
    assert add_group([old], new, is_named=True, replace=True) == [new]


@pytest.mark.parametrize("replace", [False, True])
def test_colliding_default_names_keep_both_classes(replace):
    old, new = (
        create_group(create_default_name("set", [name]), "ab", [name]) for name in ("A#", "A*")
    )
    groups = add_group([old], new, is_named=False, replace=replace)
    assert groups == [old, new.with_name(f"{old.name}-2")]


def test_corrected_labels_replace_the_numbered_group(caplog):
    caplog.set_level("INFO")
    first, corrected = create_group("g", "ab"), create_group("g", "cd", box=(1, 1, 8, 8))
    groups = add_group([first, create_group("g-2", "cd")], corrected, is_named=False, replace=False)
    assert groups == [first, corrected.with_name("g-2")]
    assert "Replacing the group 'g-2'" in caplog.text


def test_merging_drops_duplicates_numbers_names_and_rejects_conflicts():
    second = [create_group("duplicate", "ab"), create_group("g", "cd"), create_group("g-2", "ef")]
    groups = merge_groups([create_group("g", "ab")], second)
    assert list_images_by_group(groups) == {"g": "ab", "g-3": "cd", "g-2": "ef"}
    with pytest.raises(ModelError, match=r"'g' already has 1 .* 'h'"):
        merge_groups([create_group("g", "ab")], [create_group("h", "bc")])


def test_default_names_are_short_shell_safe_and_distinct():
    assert create_default_name("my set", ["a/b", "рыба"]) == "my_set-a_b+рыба"
    assert create_default_name("s", list("abcde")) != create_default_name("s", list("abcdf"))
