import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import command_line, config, monai_run, provenance, save, save_dicom, voxels

import mrsynth
from contrastive_synthesis.scripts.training.losses import calibration
from mrsynth import MrsynthError

MARKUP = "<img src=x onerror=alert(1)>"


def noisy(image):
    values = voxels(image)
    noise = 0.3 * np.median(values[values > 0]) * np.random.default_rng(0).normal(size=values.shape)
    return np.abs(values + noise) * (values > 0)


def test_the_calibration_loss_is_least_at_the_true_standard_deviation():
    error, wanted = 0.2 * torch.randn(1, 1, 300, 300), torch.ones(1, 1)
    tried = torch.linspace(0.1, 0.3, 21)
    assert min(tried, key=lambda sd: calibration(sd, error, torch.tensor(True), wanted)) == pytest.approx(0.2)


def test_every_interface_writes_the_same_standard_deviation_beside_the_same_image(oblique, tmp_path):
    plain = mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2")
    made = mrsynth.synthesize_contrast({"t1": oblique["t1"]}, "t2", uncertainty=True)
    sd, inside = voxels(made.extra["sd"]), voxels(made) > 0
    assert np.array_equal(voxels(made), voxels(plain))
    assert np.array_equal(made.extra["sd"].affine, made.affine)
    assert provenance(plain) == provenance(made)
    assert provenance(made)["expected_error"] == pytest.approx(np.sqrt(np.mean(sd[inside] ** 2)), rel=0.1)
    assert sd[0, 0].max() == 0

    arguments = f"--input=t1={oblique['t1']}", "--target=t2", "--out=a.b.nii", "--uncertainty"
    assert command_line("contrast", *arguments, cwd=tmp_path).stdout.split() == ["a.b.nii", "a.b_sd.nii"]
    settings = {"inputs#t1": oblique["t1"], "target": "t2", "uncertainty": True}
    assert monai_run("inference", config("contrast", "inference"), settings, tmp_path).returncode == 0
    for name in ("a.b_sd.nii", "synthetic/t2_sd.nii.gz"):
        np.testing.assert_allclose(voxels(tmp_path / name), sd, atol=1e-4)


def test_a_standard_deviation_replaces_no_file_unasked_and_can_be_dicom(head, tmp_path):
    (tmp_path / "t2_sd.nii").write_text("mine")
    with pytest.raises(MrsynthError, match=r"t2_sd\.nii exists"):
        mrsynth.synthesize_contrast({"t1": head["t1"]}, "t2", out=tmp_path / "t2.nii", uncertainty=True)
    series = {"t1": save_dicom(tmp_path / "T1", head["t1"])}
    mrsynth.synthesize_contrast(series, "t2", out=tmp_path / "T2", format="dicom", uncertainty=True)
    assert len(list((tmp_path / "T2_sd").iterdir())) == head["t1"].shape[2]


def test_a_replaced_output_loses_its_standard_deviation(head, tmp_path):
    for uncertainty in (True, False):
        mrsynth.synthesize_contrast(
            {"t1": head["t1"]}, "t2", out=tmp_path / "x.nii", uncertainty=uncertainty, overwrite=True
        )
        assert (tmp_path / "x_sd.nii").exists() == uncertainty


def test_a_trained_run_has_learnt_one_and_evaluation_reads_it_from_files_too(runs, data, tmp_path):
    task = {"sources": "t1", "target": "t2"}
    folder = data["contrast"] / "val"
    mrsynth.synthesize_contrast(folder, out=tmp_path / "made", model=runs["contrast"], uncertainty=True, **task)
    direct, from_files = (
        mrsynth.evaluate_contrast(folder, tmp_path, overwrite=True, **task, **maker)["scores"][1]["coverage"]
        for maker in ({"model": runs["contrast"]}, {"predictions": tmp_path / "made"})
    )
    assert direct == pytest.approx(from_files, abs=1e-4)
    assert torch.load(runs["contrast"] / "models/model.pt")["uncertainty.last.weight"].any()


def test_the_review_lists_earlier_outputs_too_with_the_least_sure_first(head, tmp_path):
    save(tmp_path / "data/clean/t1.nii", voxels(head["t1"]), head["t1"].affine)
    mrsynth.synthesize_contrast(tmp_path / "data", "t2", out=tmp_path / "made")
    save(tmp_path / f"data/{MARKUP}/t1.nii", noisy(head["t1"]), head["t1"].affine)
    shutil.copytree(tmp_path / "data/clean", tmp_path / "data/bad")
    (tmp_path / "data/bad/t1.nii").write_text("not a scan")
    with pytest.raises(MrsynthError, match="1 of 2 inputs failed"):
        mrsynth.synthesize_contrast(tmp_path / "data", "t2", out=tmp_path / "made", force=True)
    failed, *rows = csv.DictReader((tmp_path / "made/report.csv").read_text().splitlines())
    assert (failed["subject"], failed["warning"][:8]) == ("bad", "not made")
    assert [(row["subject"], row["sources"]) for row in rows] == [(MARKUP, "t1"), ("clean", "t1")]
    for row in rows:
        assert float(row["expected_error"]) == provenance(nib.load(tmp_path / "made" / row["output"]))["expected_error"]
        assert (tmp_path / "made" / row["picture"]).read_bytes().startswith(b"\xff\xd8")
    page = (tmp_path / "made/report.html").read_text()
    assert MARKUP not in page
    assert "t1.nii cannot be read" in page


def test_the_review_replaces_no_other_page(data, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(MrsynthError, match=r"report\.html exists"):
        mrsynth.synthesize_contrast(data["contrast"], "t2", out=tmp_path)


def test_a_scan_without_a_brain_is_flagged(head):
    block = nib.Nifti1Image(np.pad(np.random.default_rng(0).uniform(1, 2, (20, 20, 20)), 10), np.eye(4))
    assert provenance(mrsynth.synthesize_contrast({"t1": block}, "t2"))["shows_no_brain"]
    assert "shows_no_brain" not in provenance(mrsynth.synthesize_contrast({"t1": head["t1"]}, "t2"))
