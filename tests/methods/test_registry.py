import sys
from typing import get_args

from ciod.methods.registry import METHODS
from ciod.settings import ClassifierSettings
from tests.support import run_command

RESCORING_PROGRAM = """
import sys
import numpy as np
from ciod.methods.registry import METHODS
from ciod.settings import Settings
from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca
from ciod.structures.candidates import Candidates, stack_candidates, unstack_candidates

ppca = Ppca.fit([Moments(9, np.ones(2), np.eye(2))], 1)
for create in METHODS.values():
    method = create(Settings())
    embeddings = np.ones((1, 2), method.embedding_dtype)
    stored = stack_candidates([Candidates([[0, 0, 1, 1]], [0], [1], embeddings)])
    (candidates,) = unstack_candidates(stored, method.embedding_dtype)
    assert method.score_candidates(candidates, ["cat"], ppca, (8, 8)).labels == ["cat"]
assert "torch" not in sys.modules
"""


def test_the_settings_accept_exactly_the_registered_methods():
    assert set(get_args(ClassifierSettings.model_fields["method"].annotation)) == set(METHODS)


def test_rescoring_stored_candidates_does_not_load_torch():
    run_command(sys.executable, "-c", RESCORING_PROGRAM)
