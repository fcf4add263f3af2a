import pickle

from PIL import Image

from ciod import Detector
from ciod.engine.candidates import CandidateGenerator
from ciod.engine.predictor import create_predictor
from ciod.engine.trainer import Trainer
from ciod.store.sources import map_samples
from ciod.structures.candidates import unstack_candidates


def test_stored_candidates_of_all_steps_give_each_steps_detections(settings, samples, sources):
    trainer = Trainer(settings)
    model = trainer.learn_model([(["red"], samples), (["blue"], samples)])
    steps, sample = list(trainer.fit_step_models(model)), samples[0]
    generator = CandidateGenerator(settings, [parameters.heads for _, parameters in steps])
    generator = pickle.loads(pickle.dumps(generator))  # as a cluster's worker receives it

    def predict_stacked(sample, *arrays):
        return generator.predict_stacked(list(sources), sample, *arrays)

    (stacked,) = map_samples(predict_stacked, [sample], list(sources.values()), "Test")
    method = generator.method
    candidates_by_step = unstack_candidates(stacked, method.embedding_dtype)
    for (classes, parameters), candidates in zip(steps, candidates_by_step, strict=True):
        predictor = create_predictor(settings, classes, parameters)
        (expected,) = predictor.predict_samples([sample], sources)
        assert len(expected) > 0
        assert (
            method.score_candidates(candidates, classes, parameters.ppca, sample.size) == expected
        )


def test_dense_boxes_limits_the_refined_boxes(tiny_settings, narrow_heads, shapes_dataset):
    detector = Detector(settings=tiny_settings).learn(shapes_dataset, classes=["red"])
    blank_image = Image.new("RGB", (112, 112), "gray")  # which has no confident token
    assert len(detector.detect(blank_image, min_score=0)) > 2
    detector.configure({"proposals.dense_boxes": 2})
    assert 1 <= len(detector.detect(blank_image, min_score=0)) <= 2
