import numpy as np

from ciod.stats.leverage import ImageRows, select_by_leverage

WIDTH = 24


def draw_image(random, row_count):
    x = random.normal(size=(row_count, WIDTH)).astype(np.float32) / WIDTH**0.5
    return ImageRows(x, random.uniform(size=row_count), random.randint(3, size=row_count))


def test_selection_equals_solving_again_after_each_image():
    random = np.random.RandomState(0)
    images = [draw_image(random, random.randint(6)) for _ in range(30)]
    learned = draw_image(random, 40).x.astype(float)
    gram, counts = learned.T @ learned, np.array([30.0, 8, 2])
    actual = select_by_leverage(images, gram, counts, 12)

    def compute_gain(index):
        x, weights, class_ids = images[index]
        terms = weights * (x @ np.linalg.solve(gram + np.eye(WIDTH), x.T)).diagonal()
        return sum(terms[class_ids == k].sum() ** 0.5 / counts[k] ** 0.25 for k in range(3))

    expected = []
    for _ in range(12):
        expected.append(max(sorted(set(range(30)) - set(expected)), key=compute_gain))
        x, weights, class_ids = images[expected[-1]]
        gram += x.T * weights @ x
        np.add.at(counts, class_ids, weights)
    assert actual == expected


def test_a_near_duplicate_follows_less_informative_images():
    random = np.random.RandomState(1)
    crowded, sparse, empty = (draw_image(random, count) for count in (12, 2, 0))
    duplicate = crowded._replace(x=0.99 * crowded.x + np.float32(0.002))
    images = [empty, duplicate, sparse, crowded]
    assert select_by_leverage(images, np.eye(WIDTH), np.ones(3), 4) == [3, 2, 1, 0]


def test_images_without_rows_are_selected_in_order():
    images = [draw_image(np.random.RandomState(0), 0)] * 3
    assert select_by_leverage(images, np.eye(WIDTH), np.ones(3), 2) == [0, 1]
