"""Each stage's code hash covers the code that the stage can run."""

import shutil
import threading
from pathlib import Path

import grimp
import pytest
import yaml

from ciod.backbones.backbone import Backbone
from ciod.datasets import read_dataset
from ciod.engine.extractors import create_training_extractors
from ciod.engine.trainer import Trainer
from ciod.project import code_hash
from ciod.project.code_hash import PACKAGE_DIRECTORY, CodeScope
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources
from tests.support import COLORS, REPOSITORY_ROOT

SCOPES = {
    "data/index/learning.json": code_hash.LEARNING_CODE,
    "data/index/detecting-code.json": code_hash.DETECTING_CODE,
    "data/index/reporting-code.json": code_hash.REPORTING_CODE,
    "data/index/exporting.json": code_hash.EXPORTING_CODE,
}


@pytest.fixture(scope="module")
def import_graph():
    graph = grimp.build_graph("ciod", cache_dir=None)
    graph.remove_import(importer="ciod.export.onnx_file", imported="ciod")  # for __version__ alone
    return graph


def get_module_names(files):
    paths = (file.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("") for file in files)
    return {".".join(path.parts).removesuffix(".__init__") for path in paths}


def list_modules(*names):
    return get_module_names(CodeScope(names).list_files())


@pytest.mark.parametrize(
    "name", ["raves", "heads", "candidates", "model", "export", "evaluate", "pictures"]
)
def test_a_stage_depends_on_every_module_that_it_imports(name, import_graph):
    stage = yaml.safe_load((REPOSITORY_ROOT / "dvc.yaml").read_text())["stages"][name]
    scopes = [SCOPES[path] for path in stage.get("do", stage)["deps"] if path in SCOPES]
    hashed = get_module_names(file for scope in scopes for file in scope.list_files())
    module = f"ciod.project.stages.{name}"
    # The readers act through data/index. The next test covers the inference code.
    allowed = list_modules("datasets.formats")
    if name == "raves":
        allowed |= list_modules("methods.ridge.inference", "methods.ppca.classifier")
    assert {module, *import_graph.find_upstream_modules(module)} - hashed <= allowed


def test_the_index_cache_and_the_studies_depend_on_every_module_that_they_import(import_graph):
    modules = list_modules("project", "studies")
    imported = modules.union(
        *map(import_graph.find_upstream_modules, modules & import_graph.modules)
    )
    assert imported <= get_module_names(code_hash.ALL_CODE.list_files())


def test_the_import_graph_includes_lazy_imports(import_graph):
    assert "ciod.open_world" in import_graph.find_upstream_modules("ciod.project.stages.evaluate")


@pytest.mark.parametrize(
    "overrides", [{}, {"classifier.method": "dissertation", "proposals.source": "anchors"}]
)
def test_learning_calls_no_function_outside_its_hash(
    overrides, tiny_settings, shapes_dataset, narrow_heads
):
    settings = Settings().apply_overrides(tiny_settings | overrides)
    trainer, backbone, called_files = Trainer(settings), Backbone(settings.backbone), set()
    samples = read_dataset(shapes_dataset).get_train_samples()[:2]
    group, samples = trainer.plan_group("", samples, COLORS, backbone)
    sources = create_cached_sources(create_training_extractors(settings, backbone, group.plan))
    trainer.learn_group(group, samples, sources)  # completes the lazy imports
    threading.setprofile_all_threads(lambda frame, *_: called_files.add(frame.f_code.co_filename))
    try:
        trainer.learn_group(group, samples, sources)
    finally:
        threading.setprofile_all_threads(None)
    files = {file for file in map(Path, called_files) if file.is_relative_to(PACKAGE_DIRECTORY)}
    assert files & set(CodeScope(("ops",)).list_files())
    assert files <= set(code_hash.LEARNING_CODE.list_files())


def test_a_hash_depends_only_on_the_content_of_its_scope(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "ciod", ignore=ignored)

    def compute_changes():
        return [scope.compute_hash(package) != scope.compute_hash() for scope in SCOPES.values()]

    boxes = package / "ops/boxes.py"
    boxes.write_bytes(boxes.read_bytes().replace(b"\n", b"\r\n"))
    assert compute_changes() == [False, False, False, False]
    (package / "reporting/templates/page.css").write_text("")
    assert compute_changes() == [False, False, True, False]
    (package / "methods/ridge/inference/new_module.py").touch()
    assert compute_changes() == [False, True, True, True]
    (package / "structures/sample.py").write_text("")
    assert compute_changes() == [True, True, True, True]


@pytest.mark.parametrize("scope", [CodeScope(("ops", "moved")), CodeScope(("ops",), ("moved",))])
def test_a_missing_module_is_an_error(scope, tmp_path):
    (tmp_path / "moved/__pycache__").mkdir(parents=True)
    (tmp_path / "ops.py").touch()
    with pytest.raises(ModuleNotFoundError, match=r"ciod\.moved"):
        scope.compute_hash(tmp_path)
