"""The shipped models keep their scores, as the independent scorers beside the real data measure them."""

import re
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import moved, voxels
from nibabel.processing import resample_from_to

import mrsynth
from mrsynth.cohorts.examination import Examination
from mrsynth.imaging.registration import Reference
from mrsynth.io.names import contrast_name
from mrsynth.io.volumes import read_volume

pytestmark = pytest.mark.realdata


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "target", "floor"),
    [(["t1ce", "flair"], "t2", 21.35), (["t2", "flair"], "t1ce", 20.0), (["t2", "t1ce"], "flair", 21.75)],
)
def test_contrast(real_data, score, tmp_path, sources, target, floor):
    test = real_data / "brats18/test"
    mrsynth.synthesize_contrast(test, target, sources=sources, out=tmp_path)
    made = sorted(tmp_path.glob("*/*.nii.gz"))
    assert len(made) == 6
    pairs = [path for output in made for path in (test / output.relative_to(tmp_path), output)]
    scores = score("score_contrast.py", *pairs)
    assert scores["brain_psnr"] >= floor
    assert scores["stripes"] <= 0.22


def test_contrast_at_another_site(real_data, score, tmp_path):
    folder = real_data / "ms_aligned/patient07"
    sources = {name: folder / f"{name}.nii.gz" for name in ("T1", "FLAIR")}
    mrsynth.synthesize_contrast(sources, "t2", out=tmp_path / "t2.nii", uncertainty=True)
    pair, lesions = (folder / "T2.nii.gz", tmp_path / "t2.nii"), real_data / "ms_lesions/patient07_seg.nii.gz"
    assert score("score_contrast.py", *pair)["brain_psnr"] >= 21.2
    trust = score("score_trust.py", *pair, "--lesions", lesions, "--uncertainty", tmp_path / "t2_sd.nii")
    assert trust["kept"] >= 0.7
    assert 0.8 <= trust["coverage"] <= 0.97
    assert trust["ranking"] >= 2


@pytest.mark.parametrize(
    ("folder", "sequence", "scans", "distance", "anatomy"),
    [("abdomen_phase", "gradient-echo", 8, 0.06, 0.75), ("more_phase", None, 9, 0.115, 0.3)],
)
def test_phase(real_data, score, tmp_path, folder, sequence, scans, distance, anatomy):
    rows = []
    for magnitude in sorted(real_data.glob(f"{folder}/test/*/*part-mag*")):
        samples = [image.get_filename() for image in mrsynth.sample_phase(magnitude, sequence=sequence, out=tmp_path)]
        measured = magnitude.with_name(magnitude.name.replace("part-mag", "part-phase"))
        rows.append(score("score_phase.py", magnitude, measured, *samples))
    assert len(rows) == scans
    mean = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    assert mean["gradient_w1"] <= distance
    assert mean["anatomy"] >= anatomy
    assert mean["diversity"] >= 1.0
    assert mean["residues"] <= 2


def test_evaluation_agrees_with_the_scorer(real_data, score, tmp_path):
    subject = min(real_data.glob("brats18/test/*"))
    (made,) = mrsynth.synthesize_contrast(subject, "t2", sources=["t1ce", "flair"], out=tmp_path / "made")
    expected = score("score_contrast.py", next(subject.glob("*_t2.nii.gz")), made.get_filename())
    for settings in ({"predictions": tmp_path / "made"}, {"sources": "t1ce,flair", "target": "t2"}):
        rows = mrsynth.evaluate_contrast(subject, tmp_path, overwrite=True, **settings)["scores"]
        ours = {
            f"{row['region']}_{name}".removeprefix("volume_"): row[name] for row in rows for name in ("psnr", "ssim")
        }
        for name in ("psnr", "ssim", "brain_psnr", "brain_ssim", "lesion_psnr"):
            assert ours[name] == pytest.approx(expected[name.replace("lesion", "tumour")], abs=2e-3)


def test_lesions_and_uncertainty_agree_with_the_scorer(real_data, score, tmp_path):
    folder = shutil.copytree(real_data / "ms_aligned/patient07", tmp_path / "data/patient07")
    lesions = shutil.copy(real_data / "ms_lesions/patient07_seg.nii.gz", folder)
    made, sd = tmp_path / "made/patient07_flair.nii", tmp_path / "made/patient07_flair_sd.nii"
    mrsynth.synthesize_contrast({n: folder / f"{n}.nii.gz" for n in ("T1", "T2")}, "flair", out=made, uncertainty=True)
    expected = score("score_trust.py", folder / "FLAIR.nii.gz", made, "--lesions", lesions, "--uncertainty", sd)
    rows = mrsynth.evaluate_contrast(folder.parent, tmp_path, predictions=made.parent, register=False)["scores"]
    ours = next(row for row in rows if row["region"] == "brain")
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=0.01, abs=1e-3)


def test_the_shipped_model_knows_whom_it_trained_on(real_data, tmp_path):
    subject = min(real_data.glob("brats18/train/*"))
    (mean, *_) = mrsynth.evaluate_contrast(subject, tmp_path, sources="t1", target="t2")["means"]
    assert mean["trained_on"] == "yes: 1"


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param("brats18", marks=pytest.mark.slow),
        "ms_aligned",
        "ms_lesions",
        "ms_raw",
        "ms_unaligned",
        "proton_density",
        "abdomen_phase",
        "formats",
    ],
)
def test_no_correctly_named_scan_is_refused(real_data, folder):
    findings = mrsynth.check(real_data / folder)
    assert findings
    problems = [problem for finding in findings for problem in finding.problems]
    assert [problem for problem in problems if not re.search("no magnitude beside|is undersampled", problem)] == []


def test_the_brain_of_each_held_out_head_is_found(real_data):
    heads = sorted(real_data.glob("ixi_heads/test/*-T1.nii.gz"))
    assert len(heads) == 4
    for head in heads:
        mask = read_volume(head.with_name(head.name.replace("-T1", "-mask")))
        found, given = Examination.read({"t1": head}, []).brain(mask.grid), mask.voxels > 0
        assert 2 * (found & given).sum() / (found.sum() + given.sum()) > 0.95


def test_tongue_and_neck_are_not_brain(real_data):
    made = nib.as_closest_canonical(
        mrsynth.synthesize_contrast({"t1": real_data / "formats/head_with_neck/t1.nii.gz"}, "t2")
    )
    heights, spacing = np.nonzero(voxels(made))[2], made.header.get_zooms()
    assert np.sum((heights.max() - heights) * spacing[2] > 160) * np.prod(spacing) / 1000 < 15


@pytest.mark.parametrize("name", ["T1", "T1POST", "T2", "FLAIR"])
def test_a_clipped_scan_of_another_site_passes_under_other_contrast_curves(real_data, name):
    scan = nib.load(real_data / f"ms_aligned/patient07/{name}.nii.gz")
    for power in (0.6, 0.8, 1.3, 1.7):
        curved = nib.Nifti1Image(voxels(scan).clip(0) ** power, scan.affine)
        assert Examination.read({contrast_name(name): curved}, []).shows_brain


@pytest.fixture(scope="module")
def as_scanned(real_data):
    scans = {name: next(real_data.glob(f"ms_unaligned/*/*_{name}.nii.gz")) for name in ("FLAIR", "T1W", "T2W")}
    return scans, mrsynth.synthesize_contrast({name: scans[name] for name in ("FLAIR", "T1W")}, "t2")


def test_a_head_as_scanned_gives_its_t2(as_scanned):
    scans, made = as_scanned
    acquired, brain = voxels(resample_from_to(nib.load(scans["T2W"]), made, order=1)), voxels(made) > 0
    assert 1200 < brain.sum() * np.prod(made.header.get_zooms()) / 1000 < 1700
    assert np.corrcoef(voxels(made)[brain], acquired[brain])[0, 1] >= 0.7


@pytest.mark.parametrize("name", ["T1W", "T2W"])
def test_registration_agrees_with_the_authors(as_scanned, name):
    scans, made = as_scanned
    points, flip = nib.affines.apply_affine(made.affine, np.argwhere(voxels(made) > 0)[::500]), [-1, -1, 1]
    authors = sitk.ReadTransform(str(next(scans[name].parent.glob(f"*{name}*.txt"))))
    expected = np.array([authors.TransformPoint((point * flip).tolist()) for point in points]) * flip
    image = nib.as_closest_canonical(nib.load(scans[name]))
    grid = Examination.read({"flair": scans["FLAIR"], name: moved(image)[0]}, []).scans[name].volume.grid
    found = nib.affines.apply_affine(image.affine @ np.linalg.inv(grid.affine), points)
    assert np.linalg.norm(found - expected, axis=1).mean() < 1


@pytest.mark.parametrize("patient", ["sub-03", "sub-12"])
def test_a_t1_with_little_contrast_is_registered_as_the_authors_did(real_data, patient):
    folder, flip = real_data / "ms_raw/train" / patient, [-1, -1, 1]
    flair, t1 = (read_volume(folder / f"anat/{patient}_{name}.nii.gz") for name in ("FLAIR", "T1w"))
    reference, authors = Reference(flair), sitk.ReadTransform(str(folder / "T1W_to_FLAIR.txt"))
    points = reference.points[::50]
    expected = np.array([authors.TransformPoint((point * flip).tolist()) for point in points]) * flip
    found = nib.affines.apply_affine(t1.grid.affine @ np.linalg.inv(reference.aligned(t1)[0].grid.affine), points)
    assert np.linalg.norm(found - expected, axis=1).mean() < 1


@pytest.mark.parametrize(
    ("first", "second"), [("brats18/val/*/*_t1.*", "brats18/val/*/*_t2.*"), ("ms_raw/*/*/*/*T2w*",) * 2]
)
def test_another_persons_scan_is_refused(real_data, first, second):
    with pytest.raises(mrsynth.MrsynthError, match="could not be registered"):
        Reference(read_volume(min(real_data.glob(first)))).aligned(read_volume(max(real_data.glob(second))))


@pytest.mark.parametrize("index", [90, 110])
def test_a_single_slice_is_not_taken_for_another_contrast(real_data, index):
    t1 = nib.load(real_data / "ms_aligned/patient07/T1.nii.gz").slicer[:, :, index : index + 1]
    assert mrsynth.synthesize_contrast({"t1": t1}, "t2").shape == t1.shape


def test_reduced_precision_costs_under_a_twentieth_of_a_decibel(real_data):
    subject = min(real_data.glob("brats18/test/*"))
    t1ce, flair, t2 = (
        nib.load(next(subject.glob(f"*_{n}.nii.gz"))).slicer[:, :, 70:82] for n in ("t1ce", "flair", "t2")
    )
    brain, errors = voxels(t2) > 0, []
    for precision in ("float32", "bfloat16"):
        made = mrsynth.synthesize_contrast({"t1ce": t1ce, "flair": flair}, "t2", precision=precision)
        errors += list(np.linalg.lstsq(voxels(made)[brain, None], voxels(t2)[brain])[1])
    assert 0 < abs(10 * np.log10(errors[1] / errors[0])) < 0.05
