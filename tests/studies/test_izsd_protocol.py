import numpy as np

from ciod.runtime.threads import limit_torch_threads
from ciod.studies.baselines.izsd import TrainingConfig
from ciod.studies.baselines.regions import Regions
from ciod.studies.izsd_protocol import IzsdProtocol, Step
from ciod.studies.izsd_steps import evaluate_baselines
from tests.support import create_sample

BOXES = np.array([[0, 0, 30, 30], [35, 35, 65, 65], [70, 70, 100, 100]])


@limit_torch_threads()
def test_fine_tuning_forgets_and_retraining_does_not():
    random = np.random.default_rng(0)
    centers = 3 * random.normal(size=(3, 16))

    def create_images(count):
        """Each image has a cat, a dog and a background region."""
        sample = create_sample("a", BOXES[:2], ["cat", "dog"])
        return [
            Regions(sample, BOXES / 100, centers + random.normal(size=(3, 16)))
            for _ in range(count)
        ]

    steps = [Step([name], create_images(100), create_images(20)) for name in ("cat", "dog")]
    results = dict(evaluate_baselines(IzsdProtocol(steps, np.eye(3)), TrainingConfig(epochs=20)))
    for metrics_by_step in results.values():
        assert metrics_by_step[0].get_mean("ap50", ["cat"]) > 0.9
        assert metrics_by_step[1].get_mean("ap50", ["dog"]) > 0.9
    cat_ap50 = {name: results[name][1].get_mean("ap50", ["cat"]) for name in results}
    assert cat_ap50["Fine-tuning"] < 0.9 < min(cat_ap50["IDWCF"], cat_ap50["Retraining"]), cat_ap50
