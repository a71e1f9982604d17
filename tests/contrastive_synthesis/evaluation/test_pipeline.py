import csv
import os
import shutil

import numpy as np
import pytest
from helpers import QUICK, command_line, config, monai_run, moved, save, voxels
from selenium import webdriver
from selenium.webdriver.common.by import By

import mrsynth
from mrsynth import MrsynthError

MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"


def write(folder, name, images):
    for contrast, image in images.items():
        save(folder / name / f"{name}_{contrast}.nii", voxels(image), image.affine)


def by_region(result):
    return {row["region"]: row for row in result["scores"]}


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def predicted(brain, tmp_path):
    """Scores one volume as another tool's prediction for the simulated brain."""
    write(tmp_path / "data", "case", brain)

    def run(values, name="case_t1ce.nii", affine=brain["t1"].affine, **settings):
        save(tmp_path / "theirs" / name, values, affine)
        settings |= {"predictions": tmp_path / "theirs", "overwrite": True}
        return by_region(mrsynth.evaluate_contrast(tmp_path / "data", tmp_path / "report", **settings))

    return run


def test_known_noise_gives_its_figures_whatever_the_scale(brain, predicted):
    acquired = voxels(brain["t1ce"])
    peak = np.percentile(acquired[acquired > 0], 99.5)
    rows = predicted(7 * (acquired + 0.01 * peak * np.random.default_rng(0).normal(size=acquired.shape)))
    for region in ("brain", "lesion"):
        assert (rows[region]["psnr"], rows[region]["mae"]) == pytest.approx((40, np.sqrt(2 / np.pi)), rel=0.02)
        assert (rows[region]["gain"], rows[region]["range"]) == pytest.approx((1 / 7, peak), rel=0.01)
    # Noise in the background counts: a prediction is never masked by the truth.
    assert rows["volume"]["psnr"] == pytest.approx(40 + 20 * np.log10(acquired.max() / peak), abs=0.1)
    assert rows["brain"]["trained_on"] == "unknown"


@pytest.mark.parametrize("numbers", [[0, 1, 2, 3, 4], [0, 4, 2, 0, 3]], ids=["BraTS 2018", "BraTS 2024"])
def test_missed_and_invented_enhancement(brain, predicted, tmp_path, numbers):
    acquired, labels = voxels(brain["t1ce"]), voxels(brain["seg"])
    save(next(tmp_path.glob("data/**/*_seg*")), np.take(numbers, labels.astype(int)), brain["seg"].affine)
    assert [predicted(acquired)["brain"][name] for name in ("missed_ml", "invented_enhancement_ml")] == [0, 0]
    changed = np.where(labels == 4, voxels(brain["t1"]), acquired)
    changed[45:50, 55:60, 40:44] = acquired.max()
    row = predicted(changed)["brain"]
    assert row["missed"] == 1
    assert row["missed_ml"] == pytest.approx((labels == 4).sum() * 0.008, rel=0.25)
    assert row["invented_enhancement_ml"] == pytest.approx(100 * 0.008, rel=0.25)


@pytest.mark.parametrize(
    ("name", "target"),
    [("T2/case.nii", None), ("case_t1_to_t2_fake.nii", None), ("CASE_t2_from_t1.nii", None), ("case.nii", "t2")],
)
def test_predictions_are_found_under_other_tools_names(brain, predicted, name, target):
    assert predicted(voxels(brain["t2"]), name, target=target)["brain"]["mae"] < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "case1_t2.nii"}, "Expected one t2 for case .* found none"),
        ({"name": "case.nii"}, "Give --target"),
        ({"affine": np.eye(4)}, "not on the grid of any"),
    ],
)
def test_a_doubtful_prediction_is_refused(brain, predicted, options, message):
    with pytest.raises(MrsynthError, match=message):
        predicted(voxels(brain["t2"]), **options)


def test_a_prediction_from_minus_one_to_one_is_refused_and_not_scored_badly(brain, predicted):
    with pytest.raises(MrsynthError, match="negative background"):
        predicted(2 * voxels(brain["t1ce"]) / voxels(brain["t1ce"]).max() - 1)


def test_ct_is_scored_in_hounsfield_units_without_a_gain_on_the_ct_that_moved(whole_head, tmp_path):
    write(tmp_path / "data", "case", {"t1": whole_head["t1"], "ct": moved(whole_head["ct"])[0]})
    save(tmp_path / "theirs/case_ct.nii", voxels(whole_head["ct"]) + 30, whole_head["t1"].affine)
    rows = by_region(mrsynth.evaluate_contrast(tmp_path / "data", tmp_path, predictions=tmp_path / "theirs"))
    assert set(rows) == {"volume", "brain", "head", "bone"}
    assert {(row["unit"], row["gain"], row["range"]) for row in rows.values()} == {("HU", None, 4095)}
    assert rows["volume"]["bias"] == pytest.approx(30, abs=1)
    assert rows["brain"]["mae"] == pytest.approx(30, abs=5)


def test_a_subject_that_the_model_trained_on_is_flagged_beside_its_figure(data, head, tmp_path):
    run = mrsynth.train("contrast", data["contrast"], tmp_path / "run", **QUICK["contrast"])
    shutil.copytree(data["contrast"] / "val", tmp_path / "data")
    for name in ("t1", "t2"):
        original = data["contrast"] / f"train/sub-a/sub-a_{name}.nii.gz"
        save(tmp_path / f"data/renamed/{name}.nii", 2.5 * voxels(original), head[name].affine)
        save(tmp_path / f"data/sub-b/{name}.nii", voxels(head[name])[1:], head[name].affine)
    result = mrsynth.evaluate_contrast(tmp_path / "data", tmp_path, model=run, sources="t1", target="t2")
    assert {row["subject"]: row["trained_on"] for row in result["scores"]} == {
        "renamed": "yes",
        "sub-b": "no",
        "sub-c": "no",
    }
    assert rows_of(tmp_path / "means.csv")[0]["trained_on"] == "yes: 1"
    assert "The model trained on some of these subjects" in (tmp_path / "report.html").read_text()


def test_by_default_each_contrast_of_the_test_split_is_made_from_the_others_in_every_interface(data, tmp_path):
    shutil.copytree(data["contrast"] / "train", tmp_path / "data/train")
    shutil.copytree(data["contrast"] / "val", tmp_path / "data/test")
    scores = mrsynth.evaluate_contrast(tmp_path / "data", tmp_path / "python")["scores"]
    assert {(row["subject"], row["task"].count("+")) for row in scores} == {("test/sub-c", 2)}
    assert {row["task"].split()[-1] for row in scores} == {"t1", "t1ce", "t2", "flair"}
    assert command_line("evaluate", "contrast", "data", "--out=cli", cwd=tmp_path).returncode == 0
    files = str([str(config("contrast", name)) for name in ("inference", "evaluate")])
    assert monai_run("inference", files, {"dataset_dir": "data"}, tmp_path).returncode == 0
    assert len({(tmp_path / name / "scores.csv").read_text() for name in ("python", "cli", "evaluation")}) == 1
    with pytest.raises(MrsynthError, match="--overwrite"):
        mrsynth.evaluate_contrast(tmp_path / "data", tmp_path / "python")


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-background-networking", "disable-component-update", "disable-quic", "disable-sync"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_page_in_a_browser_with_awkward_names_and_a_bad_subject(head, tmp_path, browser):
    noisy = voxels(head["t2"]) * np.random.default_rng(0).uniform(0.7, 1.3, head["t2"].shape)
    for name in (FORMULA, MARKUP, "bad"):
        write(tmp_path / "data", name, {"t1": head["t1"], "t2": head["t2"]})
    save(tmp_path / "data" / MARKUP / f"{MARKUP}_t2.nii", noisy, head["t2"].affine)
    (tmp_path / "data/bad/bad_t2.nii").write_text("not a scan")
    with pytest.raises(MrsynthError, match="1 of 3 inputs failed"):
        mrsynth.evaluate_contrast(tmp_path / "data", tmp_path, target="t2")
    assert {row["subject"] for row in rows_of(tmp_path / "scores.csv")} == {MARKUP, f"'{FORMULA}"}

    browser.get((tmp_path / "report.html").as_uri())
    assert [heading.text for heading in browser.find_elements(By.CSS_SELECTOR, "section h3")] == [MARKUP, FORMULA]
    assert "bad_t2.nii cannot be read" in browser.find_element(By.TAG_NAME, "li").text
    images = browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0 && i.src.slice(0, 5))")
    assert images == ["data:"] * (2 * 3 * 4)  # cases, planes, and source, synthetic, acquired and error
    assert [line.size["height"] > 50 for line in browser.find_elements(By.TAG_NAME, "polyline")] == [True] * 4
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
