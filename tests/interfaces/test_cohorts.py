"""From a hospital's export to a cohort that a segmenter can read."""

import csv
import json
import os
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import moved, relative_error, save, voxels
from monai.data import load_decathlon_datalist
from monai.transforms import LoadImaged

import mrsynth
from mrsynth import MrsynthError
from mrsynth.cohorts.subjects import find_subjects


def write(folder, **images):
    for name, image in images.items():
        save(folder / f"{name}.nii", voxels(image), image.affine)
    return folder


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("verb", [mrsynth.sample_phase, mrsynth.simulate_kspace])
def test_an_output_is_done_only_if_the_same_scan_and_settings_made_it(verb, head, tmp_path):
    first, second = (write(tmp_path / name, t1=head[name]) for name in ("t1", "t2"))
    assert [len(verb(first, samples, out=tmp_path / "out")) for samples in (1, 1, 2)] == [1, 0, 1]
    for folder, seed in ((second, 0), (first, 1)):
        with pytest.raises(MrsynthError, match="was not made from these scans"):
            verb(folder, 1, out=tmp_path / "out", seed=seed)


def test_a_file_of_several_volumes_is_an_input_too(head, tmp_path):
    four = save(tmp_path / "four.nii", np.stack([voxels(head["t1"])] * 2, -1), head["t1"].affine)
    with pytest.raises(MrsynthError, match="is an input"):
        mrsynth.synthesize_contrast({"t1": four / "0"}, "t2", out=four, overwrite=True)


def test_a_packed_run_holds_nothing_of_names(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/format3.zip") as stored:
        stored.extractall(tmp_path)
    before = json.loads((tmp_path / "contrast/models/trained_on.json").read_bytes())
    with zipfile.ZipFile(mrsynth.pack(tmp_path / "contrast", tmp_path)) as packed:
        after = json.loads(packed.read("contrast/models/trained_on.json"))
    assert before.pop("people")
    assert after == before


def test_each_target_comes_from_all_other_scans_and_a_subject_without_any_fails(head, tmp_path):
    write(tmp_path / "data/a", t1=head["t1"], t2=head["t2"])
    write(tmp_path / "data" / os.fsdecode(b"\xe9"), t2=head["t2"])
    with pytest.raises(MrsynthError, match="It has only t2"):
        mrsynth.synthesize_contrast(tmp_path / "data", "flair,t2", out=tmp_path / "out")
    made = {(row["subject"], row["contrast"]): row["sources"] for row in rows_of(tmp_path / "out/report.csv")[1:]}
    assert made == {("a", "flair"): "t1 + t2", ("a", "t2"): "t1", ("\\udce9", "flair"): "t2"}


def test_the_grid_is_the_finest_that_covers_the_head_unless_another_is_asked_for(brain, tmp_path):
    t1, thick = brain["t1"], brain["flair"].slicer[:, :, ::3]
    slab = nib.Nifti1Image(
        voxels(brain["flair"])[:, :, 30:50].repeat(2, 0),
        t1.affine @ nib.affines.from_matvec(np.diag([0.5, 1, 1]), [-0.25, 0, 30]),
    )
    for name, flair in {"thick": thick, "slab": slab}.items():
        (made,) = mrsynth.synthesize_contrast(write(tmp_path / name, flair=flair, t1=t1), "t2", register=False)
        assert made.shape == t1.shape
    scans = {"flair": thick, "t1": t1}
    on_t1 = mrsynth.synthesize_contrast(scans, "t2", grid="T1", register=False)
    on_file = mrsynth.synthesize_contrast(scans, "t2", grid=tmp_path / "slab/t1.nii", register=False)
    assert relative_error(on_file, on_t1) < 1e-3
    fine = mrsynth.synthesize_contrast({"t1": t1.slicer[:, :, 40:44]}, "t2", grid="1mm")
    assert (fine.header.get_zooms(), fine.shape) == ((1, 1, 1), (2 * t1.shape[0], 2 * t1.shape[1], 8))
    with pytest.raises(MrsynthError, match="Give 1mm, a file, or one of"):
        mrsynth.synthesize_contrast(scans, "t2", grid="2mm", register=False)


def test_a_completed_subject_is_ready_for_a_segmenter(whole_head, tmp_path):
    data = write(tmp_path / "data/a", t1=whole_head["t1"], t2=moved(whole_head["t2"], millimetres=6, degrees=5)[0])
    out = tmp_path / "out"
    assert len(mrsynth.synthesize_contrast(data.parent, out=out, complete=True)) == 5
    assert mrsynth.synthesize_contrast(data.parent, out=out, complete=True) == []
    assert [row["synthetic"] for row in rows_of(out / "subjects.csv")] == ["flair t1ce"]
    (entry,) = load_decathlon_datalist(out / "dataset.json", data_list_key="test")
    assert LoadImaged("image")(entry)["image"].shape == (4, *whole_head["t1"].shape)

    mask = voxels(out / "a/a_brainmask.nii.gz") > 0
    assert np.array_equal(voxels(out / "a/a_t1.nii.gz"), voxels(whole_head["t1"]) * mask)
    scan, grid = sitk.ReadImage(data / "t2.nii"), sitk.ReadImage(out / "a/a_t2.nii.gz")
    by_itk = sitk.GetArrayFromImage(sitk.Resample(scan, grid, sitk.ReadTransform(out / "a/a_t2.tfm"))).T
    np.testing.assert_allclose(voxels(out / "a/a_t2.nii.gz"), by_itk * mask, atol=1e-3 * by_itk.max())
    for listing in (out, out / "subjects.csv"):
        (subject,) = find_subjects(listing)
        assert (set(subject.scans), list(subject.labels)) == ({"t1", "t2"}, ["brain"])


def test_a_contrast_that_turns_up_later_leaves_the_review(head, tmp_path):
    for names in (["t1", "t2"], ["flair"]):
        write(tmp_path / "data/a", **{name: head[name] for name in names})
        mrsynth.synthesize_contrast(tmp_path / "data", out=tmp_path / "out", complete=True, overwrite=True)
    assert [row["contrast"] for row in rows_of(tmp_path / "out/report.csv")] == ["t1ce"]
    with pytest.raises(MrsynthError, match="each scan twice"):
        mrsynth.synthesize_contrast(tmp_path / "data", out=tmp_path / "data/out", complete=True)


def test_a_datalist_from_check_can_be_corrected_and_overrules_the_appearance(brain, tmp_path, caplog):
    write(tmp_path / "data/a", t1=brain["t1"], t2=brain["t2"])
    write(tmp_path / "data/b", t1=brain["t2"], seg=brain["seg"])
    listed = tmp_path / "list.csv"
    mrsynth.check(tmp_path / "data", datalist=listed)
    first, second = rows_of(listed)
    assert (first["t2"], second["t1"], second["seg"]) == ("./data/a/t2.nii", "?./data/b/t1.nii", "./data/b/seg.nii")
    assert "looks like t2" in second["problems"]
    with pytest.raises(MrsynthError, match="still doubts its t1"):
        mrsynth.synthesize_contrast(listed, "flair")
    with listed.open("w") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerows([first, second | {"t1": "data/b/t1.nii"}])
    assert [finding.problems for finding in mrsynth.check(listed)] == [[], []]
    assert "looks like t2. Following the datalist" in caplog.text
    with pytest.raises(MrsynthError, match="exists"):
        mrsynth.check(listed, datalist=listed, overwrite=True)


def test_a_given_brain_mask_is_used(whole_head, tmp_path):
    mask = np.zeros(whole_head["t1"].shape)
    mask[30:60, 40:70, 40:50] = 1
    folder = write(tmp_path, t1=whole_head["t1"], brainmask=nib.Nifti1Image(mask, whole_head["t1"].affine))
    (made,) = mrsynth.synthesize_contrast(folder, "t2")
    assert np.mean((voxels(made) > 0) != mask) < 1e-4


def test_visits_of_one_person_count_once(head, tmp_path):
    for visit in ("sub-1/ses-1", "sub-1/ses-2", "sub-2/ses-1"):
        prefix = visit.replace("/", "_")
        write(tmp_path / "data" / visit, **{f"{prefix}_T2w": head["t2"]})
        save(
            tmp_path / f"made/{prefix}_t2.nii",
            voxels(head["t2"]) ** (1.5 if "sub-2" in visit else 1.1),
            head["t2"].affine,
        )
    result = mrsynth.evaluate_contrast(tmp_path / "data", tmp_path, predictions=tmp_path / "made")
    by_person = {row["person"]: row["psnr"] for row in result["scores"] if row["region"] == "volume"}
    assert result["means"][0]["psnr"] == pytest.approx(np.mean(list(by_person.values())))
    assert (result["means"][0]["subjects"], len(by_person)) == (3, 2)


@pytest.mark.parametrize("change", ["plus one", "z-scores from 0 to 1", "loud air"])
def test_air_that_is_not_zero_changes_little(brain, change):
    values, inside = voxels(brain["t1"]), voxels(brain["t1"]) > 0
    scores = np.where(inside, (values - values[inside].mean()) / values[inside].std(), 0)
    changed = {
        "plus one": values + 1,
        "z-scores from 0 to 1": (scores - scores.min()) / np.ptp(scores),
        "loud air": np.where(
            inside, 3500 * values / values.max(), np.random.default_rng(0).integers(4096, size=values.shape)
        ),
    }[change]
    clean, made = (
        mrsynth.synthesize_contrast({"t1": nib.Nifti1Image(v.astype(np.float32), brain["t1"].affine)}, "t2")
        for v in (values, changed)
    )
    assert np.mean(voxels(made)[~inside] > 0) < 0.01
    assert relative_error(made, clean) < (1e-3 if change == "plus one" else 0.35)


def test_a_mask_is_no_scan(brain):
    mask = nib.Nifti1Image(np.uint8(voxels(brain["t1"]) > 0), brain["t1"].affine)
    with pytest.raises(MrsynthError, match="as a mask does"):
        mrsynth.synthesize_contrast({"t1": mask}, "t2")


def test_thick_slices_in_an_uncompressed_file_go_on_a_millimetre_grid(head, tmp_path):
    scan = save(tmp_path / "t1.nii", voxels(head["t1"])[:, :, 4:8], head["t1"].affine)
    assert mrsynth.synthesize_contrast({"t1": scan}, "t2", grid="1mm").shape[2] == 24


def test_the_file_that_gives_the_grid_is_never_replaced(head, tmp_path):
    grid = save(tmp_path / "grid.nii", voxels(head["t2"]), head["t2"].affine)
    with pytest.raises(MrsynthError, match="is an input"):
        mrsynth.synthesize_contrast({"t1": head["t1"]}, "t2", grid=grid, out=grid, overwrite=True)
