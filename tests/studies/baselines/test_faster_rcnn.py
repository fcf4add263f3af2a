from ciod.datasets import read_dataset
from ciod.evaluation.coco import compute_metrics
from ciod.model.groups import build_group
from ciod.runtime.threads import limit_torch_threads
from ciod.studies.baselines.faster_rcnn import FineTunedFasterRcnn, TrainingConfig
from tests.support import COLORS


@limit_torch_threads()
def test_the_faster_rcnn_learns_and_then_forgets(real_data, shapes_dataset):
    sizes = {"depth": 18, "channels": 16, "side": 96, "regions": 16}
    schedule = {"first_epochs": 40, "first_rate": 0.01, "later_epochs": 25, "later_rate": 0.01}
    config = TrainingConfig(weights="timm/resnet18.a1_in1k", **sizes, **schedule)
    model, samples = (
        FineTunedFasterRcnn(COLORS, config),
        read_dataset(shapes_dataset).get_train_samples(),
    )

    def learn_and_score_red(class_name):
        model.learn_group(build_group(class_name, samples, [class_name])[1])
        detections = list(map(model.predict_sample, samples))
        return compute_metrics(samples, detections, COLORS).get_mean("ap50", ["red"])

    initial_ap50 = learn_and_score_red("red")
    assert initial_ap50 > 0.5
    assert learn_and_score_red("blue") < 0.8 * initial_ap50
