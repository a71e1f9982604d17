import re
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pydicom
import pytest
import torch
from helpers import IDENTITY, QUICK, oblique_affine, provenance, save, save_dicom, smooth_phase, snapshot, voxels, wrap

import mrsynth
from mrsynth import MrsynthError
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.imaging.geometry import same_grid
from mrsynth.io.dicom import find_series
from mrsynth.io.dicom_output import write_dicom
from mrsynth.io.volumes import Volume, read_volume, synthetic_image
from phase_bicyclegan.scripts.pairs import find_pairs

PHASE = ["ORIGINAL", "PRIMARY", "P", "PHASE"]


@pytest.fixture(scope="module")
def scans(head):
    return {name: nib.Nifti1Image(np.rint(10 * voxels(image)), image.affine) for name, image in head.items()}


@pytest.fixture
def mixed(scans, tmp_path):
    """One series that holds magnitude and phase of two echoes."""
    for echo, name in enumerate(["t1", "t2"], 1):
        phase = nib.Nifti1Image(1000 * smooth_phase(scans[name].shape, echo), scans[name].affine)
        save_dicom(tmp_path / "mixed", scans[name], EchoNumbers=echo, EchoTime=5 * echo)
        save_dicom(tmp_path / "mixed", phase, EchoNumbers=echo, EchoTime=5 * echo, ImageType=PHASE)
    return tmp_path / "mixed"


def assert_same(source, expected, part="magnitude"):
    volume, reference = read_volume(source, part), read_volume(expected)
    assert same_grid(volume.grid, reference.grid)
    torch.testing.assert_close(volume.voxels, reference.voxels)


def test_a_series_is_found_from_its_folder_the_one_above_or_one_file(scans, tmp_path):
    image = nib.Nifti1Image(voxels(scans["t1"]), oblique_affine([1.4, 1.1, 4]))
    folder = save_dicom(tmp_path / "a study/é", image)
    for path in (folder, folder.parent, folder / "IM0003"):
        assert_same(path, image)


def test_echoes_magnitude_and_phase_come_apart_and_the_candidates_are_listed(scans, mixed):
    with pytest.raises(MrsynthError, match="holds 2 candidates") as refusal:
        read_volume(mixed)
    first, second = re.findall(r"\n  (\S+) \(", str(refusal.value))
    assert_same(first, scans["t1"])
    assert_same(second, scans["t2"])
    pairs = [
        (pair.scans["magnitude"].name, pair.scans["phase"].name, pair.parameters().echo_time)
        for pair in find_pairs(mixed)
    ]
    assert pairs == [("series1_e1", "series1_e1_ph", 5), ("series1_e2", "series1_e2_ph", 10)]
    with pytest.raises(MrsynthError, match="looks like phase"):
        mrsynth.sample_phase(mixed / "series1_e1_ph")


def test_phase_in_the_next_series_finds_its_magnitude(scans, tmp_path):
    for number in (2, 4):
        save_dicom(tmp_path / f"{number}", scans["t1"], number)
        save_dicom(tmp_path / f"{number + 1}", scans["t1"], number + 1, ImageType=PHASE)
    assert [[path.parent.name for path in pair.scans.values()] for pair in find_pairs(tmp_path)] == [
        ["2", "3"],
        ["4", "5"],
    ]


@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:3000])]
)
def test_a_missing_or_truncated_slice_is_refused(scans, tmp_path, damage):
    damage(save_dicom(tmp_path, scans["t1"]) / "IM0005")
    with pytest.raises(MrsynthError, match=r"Copy the (whole )?series again"):
        read_volume(tmp_path)


def test_a_damaged_file_spoils_only_its_own_series(scans, tmp_path):
    for number, name in enumerate(["t1", "t2"], 1):
        save_dicom(tmp_path, scans[name], number, SeriesDescription=name)
    (tmp_path / "IM0015").write_bytes((tmp_path / "IM0015").read_bytes()[:3000])
    (subject,) = find_subjects(tmp_path)
    assert_same(subject.scans["t1"], scans["t1"])
    with pytest.raises(MrsynthError, match="series2 has the damaged file IM0015"):
        read_volume(subject.scans["t2"])


def test_two_patients_are_not_mixed(scans, tmp_path):
    sources = {name: save_dicom(tmp_path / name, scans[name], patient=name) for name in ("t1", "flair")}
    with pytest.raises(MrsynthError, match="different patient IDs"):
        mrsynth.synthesize_contrast(sources, "t2")


def test_studies_are_subjects_whose_contrasts_come_from_folders_or_descriptions(scans, tmp_path):
    save_dicom(tmp_path / "a/T1", scans["t1"], 1, "a")
    save_dicom(tmp_path / "a/0007", scans["flair"], 2, "a", SeriesDescription="Ax T2 FLAIR")
    save_dicom(tmp_path / "b", scans["t1ce"], 1, "b", SeriesDescription="T1 post")
    save_dicom(tmp_path / "b", scans["t2"], 2, "b", ProtocolName="t2_tse_tra")
    save_dicom(tmp_path / "PD_017", scans["t1ce"], 1, "c", SeriesDescription="t1_se_tra", ContrastBolusAgent="Gadovist")
    expected = {"a": {"t1", "flair"}, "b": {"t1ce", "t2"}, "PD_017": {"t1ce"}}
    assert {str(subject.name): set(subject.scans) for subject in find_subjects(tmp_path)} == expected


def test_only_dicom_output_names_the_patient(scans, tmp_path, caplog, capfd):
    caplog.set_level("DEBUG")
    for number, (name, image) in enumerate(scans.items(), 1):
        save_dicom(tmp_path / "data", image, number, SeriesDescription=f"{name} {IDENTITY['PatientName']}")
    out = tmp_path / "out"
    mrsynth.synthesize_contrast({"t1": tmp_path / "data/series1"}, "t2", out=out / "t2.nii")
    mrsynth.simulate_kspace(tmp_path / "data/series1", 1, coils=1, out=out)
    mrsynth.evaluate_contrast(tmp_path / "data", out, target="t2")
    mrsynth.train("contrast", tmp_path / "data", out / "run", **QUICK["contrast"])
    with pytest.raises(MrsynthError, match="candidates") as refusal:
        read_volume(tmp_path / "data")
    said = [caplog.text, *capfd.readouterr(), refusal.value, mrsynth.check(tmp_path / "data"), *snapshot(out).items()]
    assert not re.findall("Testname|SIMID|1931-?02-?03", str(said))


def assert_valid(folder):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, of dicom3tools, is not installed")
    verdict = subprocess.run(["dciodvfy", min(folder.iterdir())], capture_output=True, text=True)
    assert (verdict.returncode, re.findall("Error.*", verdict.stderr)) == (0, [])


def test_dicom_in_gives_a_new_series_in_the_same_study(kind, scans, tmp_path):
    source = save_dicom(tmp_path / "study/t1", nib.Nifti1Image(voxels(scans["t1"]), oblique_affine([2.4, 2.1, 4])))

    def make(**options):
        if kind == "contrast":
            return mrsynth.synthesize_contrast({"t1": source}, "t2", **options)
        return mrsynth.sample_phase(source, 1, **options)[0]

    expected, made = make(), make(out=source.with_name("made"), format="dicom")
    np.testing.assert_allclose(made.affine, expected.affine, atol=1e-3)
    assert np.abs(wrap(voxels(made) - voxels(expected))).max() < 2e-4
    folder = find_series(source.with_name("made")).path.parent
    old, new, other = (pydicom.dcmread(path) for path in (min(source.iterdir()), *sorted(folder.iterdir())[:2]))
    assert [new[tag].value == old[tag].value for tag in ("StudyInstanceUID", "PatientID", "SeriesInstanceUID")] == [
        1,
        1,
        0,
    ]
    assert len({old.SOPInstanceUID, new.SOPInstanceUID, other.SOPInstanceUID}) == 3
    assert (new.ImageType[0], new.ImageType[-1]) == ("DERIVED", "SYNTHETIC")
    assert provenance(expected)["model"] in new.SeriesDescription
    assert find_series(source.parent).path.parent == source  # our own series is no candidate
    assert_valid(folder)


def test_synthetic_ct_is_a_ct_series_in_hounsfield_units(scans, tmp_path):
    source = read_volume(save_dicom(tmp_path / "t1", scans["t1"]))
    image = synthetic_image(Volume(source.voxels - 1000, source.grid), "ct", {"units": "HU"})
    write_dicom(image, tmp_path / "ct", find_series(tmp_path / "t1"))
    assert find_series(tmp_path / "ct").contrast == "ct"
    assert_same(tmp_path / "ct", image)
    assert_valid(tmp_path / "ct")


def test_dicom_output_replaces_only_its_own_series_and_needs_dicom_input(scans, tmp_path):
    source, nifti = save_dicom(tmp_path / "t1", scans["t1"]), save(tmp_path / "other/t1.nii", voxels(scans["t1"]))
    before = snapshot(tmp_path)
    for scan, out, message in [
        (source / "series1", source, "holds other files"),
        (source, nifti.parent, "holds other files"),
        (nifti, tmp_path / "made", "is not DICOM"),
    ]:
        with pytest.raises(MrsynthError, match=message):
            mrsynth.synthesize_contrast({"t1": scan}, "t2", out=out, format="dicom", overwrite=True)
    assert snapshot(tmp_path) == before
    for target in ("t2", "flair"):
        mrsynth.synthesize_contrast({"t1": source}, target, out=tmp_path / "made", format="dicom", overwrite=True)
    assert find_series(tmp_path / "made").contrast == "flair"


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *(
            (f"philips_field_map/{kind}/series2001_{part}", f"philips_field_map/expected/*_{part}.nii.gz")
            for kind in ("classic", "enhanced")
            for part in ("e1", "e1_ph", "e2", "e2_ph")
        ),
        ("siemens_field_map/dicom", "siemens_field_map/expected/*_ph.nii"),
        ("hitachi_dicom/001", "hitachi_dicom/*.nii.gz"),
        ("one_volume/mha.mha", "one_volume/mgh.mgz"),
        ("one_volume/nrrd.nhdr", "one_volume/mgh.mgz"),
    ],
)
def test_real_samples_match_their_expected_volumes(real_data, source, expected):
    assert_same(real_data / "formats" / source, next((real_data / "formats").glob(expected)))


def rewritten(folder, change, names="*"):
    for path in sorted(folder.glob(names)):
        dataset = pydicom.dcmread(path)
        change(dataset, path)
    return folder


def deflate(dataset, path):
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)


def drop_preamble(dataset, path):
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as(path, implicit_vr=True, little_endian=True)


def resend(dataset, path):
    dataset.SOPInstanceUID = pydicom.uid.generate_uid()
    dataset.save_as(f"{path}_again")


def round_cosines(dataset, path):
    dataset.ImageOrientationPatient[1] = 0.0001
    dataset.save_as(path)


@pytest.mark.parametrize(
    ("change", "names"), [(deflate, "*"), (drop_preamble, "*"), (resend, "IM000[345]"), (round_cosines, "*[13579]")]
)
def test_a_series_as_archives_deliver_it_gives_the_clean_volume(scans, tmp_path, change, names):
    assert_same(rewritten(save_dicom(tmp_path, scans["t1"]), change, names), scans["t1"])


def test_compression_that_cannot_be_decoded_is_named(scans, tmp_path):
    def compress(dataset, path):
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
        dataset.PixelData = pydicom.encaps.encapsulate([b"\xff\xd8\xff\xd9"])
        dataset.save_as(path)

    with pytest.raises(MrsynthError, match="compressed as JPEG Extended"):
        read_volume(rewritten(save_dicom(tmp_path, scans["t1"]), compress))


def test_an_end_slice_that_breaks_off_in_its_header_is_refused(scans, tmp_path):
    last = max(save_dicom(tmp_path, scans["t1"]).iterdir())
    last.write_bytes(last.read_bytes()[:450])
    with pytest.raises(MrsynthError, match=f"damaged file {last.name}"):
        read_volume(tmp_path)


def test_a_ct_may_change_its_thickness_but_not_lack_slices(scans, tmp_path):
    varied, lacking = (save_dicom(tmp_path / name, scans["t1"], Modality="CT") for name in ("varied", "lacking"))
    for path in (*varied.glob("IM000[135]"), *lacking.glob("IM000[456]")):
        path.unlink()
    assert read_volume(varied).voxels.any()
    with pytest.raises(MrsynthError, match="lacks slices"):
        read_volume(lacking)


def test_a_series_in_two_folders_is_refused(scans, tmp_path):
    first = save_dicom(tmp_path / "T1", scans["t1"])
    (tmp_path / "more").mkdir()
    for path in sorted(first.iterdir())[8:]:
        path.rename(tmp_path / "more" / path.name)
    for source in (tmp_path, find_subjects(tmp_path)[0]):
        with pytest.raises(MrsynthError, match="one series in several folders"):
            read_volume(source if source == tmp_path else source.pick(["t1"])["t1"])


def test_a_gap_in_series_201_leaves_series_2_alone(scans, tmp_path):
    save_dicom(tmp_path, scans["t1"], 2)
    (save_dicom(tmp_path, scans["t2"], 201) / "IM0017").unlink()
    assert_same(tmp_path / "series2", scans["t1"])


def test_contrast_agent_is_seen_in_the_enhanced_attribute(scans, tmp_path):
    agent = pydicom.Dataset()
    agent.CodeMeaning = "Gadobutrol"
    save_dicom(tmp_path, scans["t1"], SeriesDescription="t1_tra", ContrastBolusAgentSequence=[agent])
    assert find_series(tmp_path).contrast == "t1ce"


def test_output_of_a_sagittal_3d_scan_from_siemens_xa_looks_right_and_joins_its_study(whole_head, tmp_path):
    sagittal = whole_head["t1"].as_reoriented([[2, -1], [0, -1], [1, -1]])
    tags = {"MRAcquisitionType": "3D", "Manufacturer": "Siemens Healthineers", "SoftwareVersions": "syngo MR XA30"}
    source = save_dicom(tmp_path / "t1", sagittal, **tags)
    volume = read_volume(source)
    small = Volume(1.3 * volume.voxels / volume.voxels.max(), volume.grid)
    write_dicom(synthetic_image(small, "t2", {"units": "median of tissue"}), tmp_path / "made", find_series(source))
    old, new = (pydicom.dcmread(sorted(folder.iterdir())[40]) for folder in (source, tmp_path / "made"))
    assert (new.PatientID, new.StudyInstanceUID) == (old.PatientID, old.StudyInstanceUID)
    np.testing.assert_allclose(new.ImageOrientationPatient, old.ImageOrientationPatient, atol=1e-5)
    torch.testing.assert_close(read_volume(tmp_path / "made").voxels, small.voxels, atol=1e-4, rtol=0)
    values = pydicom.pixels.apply_modality_lut(new.pixel_array, new)
    assert np.corrcoef(pydicom.pixels.apply_voi_lut(values, new).ravel(), values.ravel())[0, 1] > 0.999
