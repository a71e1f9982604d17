import itertools
from functools import partial

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import moved, provenance, relative_error, save, save_dicom, snapshot, voxels
from nibabel.processing import resample_from_to

import mrsynth
from contrastive_synthesis.scripts.inference.prediction import predict
from contrastive_synthesis.scripts.networks import SynthesisNetwork
from mrsynth import MrsynthError
from mrsynth.api.demo.head import CONTRASTS, simulate_head

synthesize_contrast = partial(mrsynth.synthesize_contrast, precision="float32")


@pytest.fixture(scope="module")
def slab():
    return {name: image.slicer[:, :, 92:99] for name, image in simulate_head().items()}


@pytest.mark.parametrize("target", CONTRASTS)
def test_any_subset_makes_any_other_contrast(slab, target):
    others, inside = [name for name in CONTRASTS if name != target], voxels(slab[target]) > 0
    for sources in (subset for size in (1, 2, 3) for subset in itertools.combinations(others, size)):
        made = synthesize_contrast({name: slab[name] for name in sources}, target)
        assert np.corrcoef(voxels(made)[inside], voxels(slab[target])[inside])[0, 1] > 0.3, sources
        assert np.median(voxels(made)[inside]) == pytest.approx(1, abs=0.25)
        assert provenance(made)["sources"] == list(sources)


def test_scale_type_and_axis_order_do_not_matter(slab):
    expected = synthesize_contrast({"t1": slab["t1"], "flair": slab["flair"]}, "t2")
    integers = nib.Nifti1Image(np.rint(100 * voxels(slab["t1"])).astype(np.int16), slab["t1"].affine)
    turned = slab["flair"].as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    assert relative_error(synthesize_contrast({"T1w": integers, "FLAIR": turned}, "T2"), expected) < 1e-3


def test_a_source_on_another_grid_is_resampled_by_its_affine(slab):
    expected = synthesize_contrast({"t1": slab["t1"], "flair": slab["flair"]}, "t2")
    cropped = slab["flair"].slicer[9:, 4:]
    finer = resample_from_to(slab["flair"], ((394, 466, 7), slab["flair"].affine @ np.diag([0.5, 0.5, 1, 1])), order=1)
    for flair in (cropped, finer):
        made = synthesize_contrast({"t1": slab["t1"], "flair": flair}, "t2")
        assert relative_error(made, expected) < 1e-3


def test_a_source_elsewhere_in_the_world_is_refused_by_name(slab, tmp_path):
    far = save(tmp_path / "far.nii", voxels(slab["flair"]), nib.affines.from_matvec(np.eye(3), [900, 0, 0]))
    with pytest.raises(MrsynthError, match=r"far\.nii does not overlap"):
        synthesize_contrast({"t1": slab["t1"], "flair": far}, "t2", register=False)


def test_a_source_out_of_register_gives_the_same_image_and_says_so(brain):
    expected = synthesize_contrast({"t1": brain["t1"], "flair": brain["flair"]}, "t2")
    made = synthesize_contrast({"t1": brain["t1"], "flair": moved(brain["flair"])[0]}, "t2")
    assert relative_error(made, expected) < 0.05
    assert provenance(expected)["registered_mm"] == {}
    assert provenance(made)["registered_mm"]["flair"] > 10


def test_the_skull_is_removed_for_a_model_that_never_saw_one_and_the_output_says_so(brain, whole_head):
    made, stripped = (synthesize_contrast({"t1": head["t1"]}, "t2") for head in (whole_head, brain))
    assert [provenance(image)["brain_extracted"] for image in (made, stripped)] == [True, False]
    assert made.header["descrip"].item().endswith(b"brain extracted")
    found, expected = voxels(made) > 0, voxels(stripped) > 0
    assert 2 * (found & expected).sum() / (found.sum() + expected.sum()) > 0.95


def saved_otherwise(image, folder):
    """Paths of one scan as other programs save it."""
    values, affine = voxels(image), image.affine
    sloped = nib.Nifti1Image(values, affine, dtype=np.uint8)
    images = {
        "turned.nii": image.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])),
        "sloped.nii.gz": sloped,
        "tiny.nii": nib.Nifti1Image(1e-6 * values, affine),
        "fourth.nii": nib.Nifti1Image(values[..., None], affine),
        "nan.nii": nib.Nifti1Image(np.where(values > 0, values, np.nan), affine),
        "À la carte.NII.GZ": image,
        "scan.MGZ": nib.MGHImage(values, affine),
    }
    for name, other in images.items():
        nib.save(other, folder / name)
    for name in ("scan.mha", "scan.nrrd"):
        sitk.WriteImage(sitk.ReadImage(folder / "turned.nii"), folder / name)
        (folder / name).rename(folder / f"é {name.upper()}")
    save_dicom(folder / "série 1", nib.Nifti1Image(10 * values, affine))
    return list(folder.iterdir())


def test_a_scan_saved_another_way_gives_the_same_image(brain, tmp_path):
    scan = brain["t1"].slicer[:, :, 40:48]
    expected = synthesize_contrast({"t1": scan}, "t2")
    for path in saved_otherwise(scan, tmp_path):
        made = nib.as_closest_canonical(synthesize_contrast({"t1": path}, "t2"))
        assert relative_error(made, expected) < 0.01, path.name
        np.testing.assert_allclose(made.affine, expected.affine, atol=1e-3)


def test_finer_pixels_give_the_same_image(slab):
    grid = (394, 466, 7), slab["t1"].affine @ np.diag([0.5, 0.5, 1, 1])
    made = synthesize_contrast({"t1": resample_from_to(slab["t1"], grid, order=3)}, "t2")
    assert relative_error(made.slicer[::2, ::2], synthesize_contrast({"t1": slab["t1"]}, "t2")) < 0.12


def test_fluid_that_rounds_to_zero_is_not_a_hole(slab):
    flair = voxels(slab["flair"]).copy()
    flair[90:100, 110:120] = 0
    assert voxels(synthesize_contrast({"flair": nib.Nifti1Image(flair, np.eye(4))}, "t2"))[92:98, 112:118].min() > 1


def test_the_fast_path_skips_empty_slices_and_equals_a_plain_loop():
    network = SynthesisNetwork(["a", "b"], 3, [4, 4])
    torch.nn.init.normal_(network.head.weight)
    volume, seen = torch.zeros(2, 6, 9, 11), []
    volume[0, 1:4] = torch.rand(3, 9, 11)
    with torch.no_grad():
        padded = torch.cat([volume[:, :1], volume, volume[:, -1:]], 1)
        expected = torch.stack([network(padded[:, k : k + 3].reshape(1, 6, 9, 11))[0] for k in range(6)], 1)
        network.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
        torch.testing.assert_close(predict(network, volume, [0, 1], False, "float32"), expected)
    assert seen == [3]


@pytest.mark.parametrize(
    ("names", "target", "message"),
    [
        (["t1", "dwi"], "t2", "Unknown contrast 'dwi'. Choose from flair, t1, t1ce, t2"),
        (["t1"], "swi", "Unknown contrast 'swi'"),
        (["t1", "T2w"], "t2", "t2 is both a source and the target"),
        (["t1c", "t1ce"], "t2", "t1ce is given twice"),
        (["t1"], None, "Name one target"),
        ([], "t2", "No input"),
    ],
)
def test_an_impossible_request_is_refused(oblique, tmp_path, names, target, message):
    with pytest.raises(MrsynthError, match=message):
        synthesize_contrast(dict.fromkeys(names, oblique["t1"]), target, out=tmp_path / "out.nii")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("change", "message"), [(np.zeros_like, "is blank"), (lambda v: v - v.mean(), "negative")])
def test_what_is_no_magnitude_is_refused(head, change, message):
    with pytest.raises(MrsynthError, match=message):
        synthesize_contrast({"t1": nib.Nifti1Image(change(voxels(head["t1"])), head["t1"].affine)}, "t2")


def test_an_output_replaces_nothing_unasked_and_never_an_input(head, tmp_path):
    source, earlier = (save(tmp_path / name, voxels(head["t1"])) for name in ("t1.nii", "t2.nii"))
    before = snapshot(tmp_path)
    with pytest.raises(MrsynthError, match="--overwrite"):
        synthesize_contrast({"t1": source}, "t2", out=earlier)
    for given in (source, nib.load(source)):
        with pytest.raises(MrsynthError, match="is an input"):
            synthesize_contrast({"t1": given}, "t2", out=source, overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_folder_gets_its_missing_contrasts_despite_one_bad_subject(head, tmp_path):
    data = tmp_path / "data"
    for subject, names in {"a": ["t1", "t2", "flair"], "bad": ["t1"], "c": ["t1", "t1ce"], "d": CONTRASTS}.items():
        for name in names:
            save(data / subject / f"{name}.nii", voxels(head[name]) * (subject != "bad"))
    with pytest.raises(MrsynthError, match=r"1 of 3 inputs failed.*\n  bad: .*is blank"):
        synthesize_contrast(data, out=data / "made")
    made = {path: content for path, content in snapshot(data / "made").items() if "report" not in str(path)}
    assert {path.name for path in made} == {"a_t1ce.nii.gz", "c_flair.nii.gz", "c_t2.nii.gz"}

    save(data / "bad/t1.nii", voxels(head["t1"]))
    assert len(synthesize_contrast(data, out=data / "made")) == 3
    assert made.items() <= snapshot(data / "made").items()


@pytest.mark.parametrize(("thickness", "is_blended"), [(1, True), (3, False)])
def test_only_thin_slices_are_blended_and_the_header_says_so(slab, thickness, is_blended):
    scan = {"t1": slab["t1"].slicer[:, :, ::thickness]}
    made, plain = synthesize_contrast(scan, "t2"), synthesize_contrast(scan, "t2", blend=False)
    assert (provenance(made)["blended"], provenance(plain)["blended"]) == (is_blended, False)
    assert np.array_equal(voxels(made), voxels(plain)) != is_blended
