import numpy as np

from ciod.engine.trainer import Trainer


def test_incremental_fitting_equals_fitting_each_step_anew(settings, samples, sources):
    trainer = Trainer(settings)
    model = trainer.learn_model([(["red", "yellow"], samples), (["blue"], samples)])
    class_names, expected = zip(*trainer.fit_step_models(model), strict=True)
    assert class_names == (["red", "yellow"], ["blue", "red", "yellow"])

    def load_arrays(group):
        return model.statistics[group.id].read_arrays()

    step_heads = list(trainer.fit_step_heads(model.groups, load_arrays))
    np.testing.assert_equal(step_heads, [parameters.heads for parameters in expected])
    ppca = trainer.fit_class_models(model.groups, load_arrays).ppca
    np.testing.assert_equal(ppca.to_arrays(), expected[-1].ppca.to_arrays())
