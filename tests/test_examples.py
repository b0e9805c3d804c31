"""The scripts in examples/ run, and find what their data holds."""

import re
import runpy
import shlex
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from commands import ROOT, real_data, run
from scipy.io import savemat


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run_script(name, *arguments, picture=None):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        assert plt.imread(f"{picture or name}.png").std() > 0
        return variables

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with plt.rc_context():
        yield run_script
    plt.close("all")


def test_textbook(example):
    svm = example("textbook")["svm"]
    assert svm.certificate_.status == "optimal"
    assert np.abs(svm.dual_coef_).sum() == pytest.approx(4 / svm.margin_**2, rel=1e-3)


@pytest.mark.parametrize("lesson", ["perceptron", "svm"])
def test_a_lesson_draws_the_pictures_of_its_page(lesson, example, tmp_path):
    example(f"{lesson}_lesson", picture=f"{lesson}_boundary")
    page = (ROOT / "docs" / f"{lesson}.md").read_text("utf-8")
    drawn = {path.name for path in tmp_path.glob("*.png")}
    assert drawn == set(re.findall(r"\(images/(.*?)\)", page))


@pytest.mark.filterwarnings("ignore:The label")
def test_the_risk_model_recovers_the_simulated_effects(example):
    table = example("risk_model")["model"].summary().to_dict()
    truth = [0, -0.015, -1 / 30_000, 0, 1 / 11_000, 0.7, 0.2, 0.6]
    assert np.less(table["ci_lower"][1:], truth).all()
    assert np.greater(table["ci_upper"][1:], truth).all()


def test_a_made_up_scene(example):
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(40) // 10, (40, 1))
    np.save("cube.npy", rng.normal(size=(4, 6))[labels] + rng.normal(0, 0.2, (40, 40, 6)))
    savemat("labels.mat", {"ground_truth": labels})
    found = example("indian_pines", "cube.npy", "labels.mat")
    assert min(found["on_new_ground"], found["beside_training"]) > 0.95


def test_indian_pines(example):
    found = example("indian_pines", *[real_data("indian_pines.npz")] * 2)
    assert found["on_new_ground"] == pytest.approx(0.49, abs=0.01)
    assert found["beside_training"] > 0.75


@pytest.mark.parametrize(
    "page", ["tuning.md", "explaining.md", "examples.md", "formulas.md", "exports.md"]
)
def test_the_manuals_commands_write_their_files(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs" / page).read_text("utf-8")
    for command in re.findall(r"^\$ separatrix (.*)", text, re.MULTILINE):
        run(*shlex.split(command))
    outputs = re.findall(r" -o (\S+)", text)
    assert outputs
    assert all((tmp_path / name).stat().st_size for name in outputs)
