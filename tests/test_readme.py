"""The README's commands and examples, run as written, and the manual's links, figures and keys."""

import pkgutil
import re
import shutil
import sys
import tomllib

import pytest

from ciod.project.params import read_params
from ciod.settings import Settings
from tests.support import REPOSITORY_ROOT, run_command

README = (REPOSITORY_ROOT / "README.md").read_text()
PAGES = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]
GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}


def write_aquarium_subset(source, directory):
    """Copy the first image of each class in each split."""
    for split in ("train", "valid"):
        labels = {path: path.read_text() for path in sorted((source / split / "labels").iterdir())}
        for class_id in range(7):
            matching = [path for path in labels if re.search(f"(?m)^{class_id} ", labels[path])]
            for label_path in matching[:1]:
                for path in (label_path, source / split / "images" / f"{label_path.stem}.jpg"):
                    target = directory / path.relative_to(source)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, target)
    shutil.copyfile(source / "data.yaml", directory / "data.yaml")


def test_readme_commands_and_examples_run(real_data, tmp_path):
    write_aquarium_subset(real_data / "aquarium", tmp_path / "aquarium")
    (tmp_path / "photos").mkdir()
    first_image = min((tmp_path / "aquarium/valid/images").iterdir())
    shutil.copyfile(first_image, tmp_path / "photos/tank.jpg")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", README, re.DOTALL)
    blocks = [(language, code) for language, code in blocks if "ciod" in code]
    assert len(blocks) >= 4
    for language, code in blocks:
        interpreter = ["bash", "-e"] if language == "sh" else [sys.executable]
        run_command(*interpreter, "-c", code, cwd=tmp_path, **GIT_IDENTITY)
    for name in ("boxes.json", "pictures/tank.jpg", "report.html", "study/reports/index.html"):
        assert (tmp_path / name).stat().st_size > 100


def test_readme_figures_are_those_of_the_manual():
    """A decimal, or a pair of them such as `79.7 / 44.4`, must appear on its source page."""
    pages = [
        REPOSITORY_ROOT / f"docs/{name}.md" for name in ("benchmarks", "open-world", "formats")
    ]
    manual = "".join(page.read_text() for page in pages).replace("**", "")
    pattern = r"\d+\.\d+(?: / \d+\.\d+)?"
    figures = re.findall(pattern, README[README.index("## Results") :])
    assert len(figures) >= 8
    assert set(figures) <= {*re.findall(pattern, manual), *re.findall(r"\d+\.\d+", manual)}


def test_make_run(real_data, tmp_path):
    """It needs no real data, but downloads the real weights like the tests that do."""
    for name in ("Makefile", "dvc.yaml", "params.yaml", ".dvc/config", ".dvc/.gitignore"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(REPOSITORY_ROOT / name, tmp_path / name)
    shutil.copytree(REPOSITORY_ROOT / "pipeline", tmp_path / "pipeline")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    output = run_command("make", "run", "--old-file", ".venv/installed", cwd=tmp_path).stdout
    last_row = re.search(r"^g3 .*", output, re.MULTILINE)[0].split()
    assert 50 < float(last_row[-2]) < 100
    assert "synthetic" in output and "reports/index.html" in output


def test_architecture_page_names_existing_code_in_the_layers_of_the_contract():
    page = (REPOSITORY_ROOT / "docs/architecture.md").read_text()
    for name in re.findall(r"`([a-z_]+(?:\.\w+)+)`", page):
        assert pkgutil.resolve_name(f"ciod.{name}"), name
    cells = re.findall(r"(?m)^\| (`.*?`) \|", page.partition("## Layers")[2])
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    layers = pyproject["tool"]["importlinter"]["contracts"][0]["layers"]
    assert ["__main__", *(cell.replace("`", "").replace(",", " |") for cell in cells)] == layers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked_path = page.parent / target if target else page
        assert linked_path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked_path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_in_params_yaml():
    written = read_params(REPOSITORY_ROOT / "params.yaml")
    for name in Settings.model_fields:
        section = getattr(written, name)
        assert section.model_fields_set == set(type(section).model_fields)
