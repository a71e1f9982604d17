from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrsynth import MrsynthError
from mrsynth.names import contrast_name, split_name
from mrsynth.splits import Subject, assign_splits
from mrsynth.subjects import find_subjects
from phase_bicyclegan.scripts.pairs import find_pairs


def folder_of(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["B_1/B_1_t1ce.nii.gz", "B_1/B_1_flair.nii.gz", "B_1/B_1_seg.nii.gz"], {"B_1": {"t1ce", "flair"}}),
        (["G-01/G-01-t1n.nii.gz", "G-01/G-01-t1c.nii.gz", "G-01/G-01-t2f.nii.gz"], {"G-01": {"t1", "t1ce", "flair"}}),
        (["IXI-PD/IXI002-Guys-PD.nii.gz", "IXI-MRA/IXI002-Guys-MRA.nii.gz"], {"IXI002-Guys": {"pd", "mra"}}),
        (["sub-1/anat/sub-1_T1w.nii", "sub-1/anat/sub-1_ce-gad_T1w.nii"], {"sub-1": {"t1", "t1ce"}}),
        (
            [f"sub-1/ses-a/anat/sub-1_ses-a_{rest}.nii" for rest in ("run-1_T1w", "run-2_T1w", "acq-tse_FLAIR")],
            {"sub-1_ses-a": {"t1", "flair"}},
        ),
        (["a/T1_POST.NII", "a/CT.nii", "a/._CT.nii", "b/t2-flair.nii"], {"a": {"t1ce", "ct"}, "b": {"flair"}}),
        (["a/study1_T1W.nii", "b/study1_T1W.nii"], {"a/study1": {"t1"}, "b/study1": {"t1"}}),
        (["T1/anna.nii", "T2/anna.nii", "T1/ben.nii", "T2/ben.nii"], {"anna": {"t1", "t2"}, "ben": {"t1", "t2"}}),
    ],
)
def test_layouts_are_read_as_subjects_with_contrasts(tmp_path, files, expected):
    assert {str(subject.name): set(subject.scans) for subject in find_subjects(folder_of(tmp_path, files))} == expected


def test_two_files_for_one_contrast_are_refused(tmp_path):
    with pytest.raises(MrsynthError, match="both the t1ce"):
        find_subjects(folder_of(tmp_path, ["a/t1c.nii", "a/T1POST.nii"]))


@pytest.mark.parametrize(
    "pair", [("s_part-mag_GRE", "s_part-phase_GRE"), ("s_mag", "s_phase"), ("s_e2", "s_e2_ph"), ("Magnitude", "Phase")]
)
def test_phase_finds_its_magnitude(tmp_path, pair):
    (found,) = find_pairs(folder_of(tmp_path, [f"{name}.nii" for name in pair]))
    assert (found.scans["magnitude"].stem, found.scans["phase"].stem) == pair


def test_phase_without_its_magnitude_is_refused(tmp_path):
    with pytest.raises(MrsynthError, match=r"s_phase\.nii has no magnitude"):
        find_pairs(folder_of(tmp_path, ["s_phase.nii"]))


def test_split_folders_are_the_splits(tmp_path):
    subjects = find_subjects(folder_of(tmp_path, ["train/a/t1.nii", "val/b/t1.nii", "test/c/t1.nii"]))
    assert {subject.name.name: subject.split for subject in subjects} == {"a": "train", "b": "val", "c": "test"}


@pytest.mark.parametrize("layout", ["sub-{}/ses-{}", "cohort/sub-{}_run-{}", "patient{}/visit{}", "all/patient{}/v{}"])
def test_without_split_folders_each_person_is_on_one_side_in_any_order(layout):
    subjects = [Subject(Path(layout.format(number, visit))) for number in range(20) for visit in range(2)]
    splits = {subject.name: subject.split for subject in assign_splits(subjects)}
    assert Counter(splits.values()) == {"train": 32, "val": 4, "test": 4}
    assert all(splits[Path(layout.format(n, 0))] == splits[Path(layout.format(n, 1))] for n in range(20))
    assert splits == {subject.name: subject.split for subject in assign_splits(subjects[::-1])}
    assert len({subject.person for subject in assign_splits(subjects)}) == 20


@given(st.from_regex(r"[A-Za-z0-9_-]{0,12}[a-z]", fullmatch=True), st.sampled_from(["T2w", "t1Gd", "PD", "ute"]))
def test_the_last_word_is_the_contrast(prefix, contrast):
    assert split_name(f"s{prefix}_{contrast}")[1] == contrast_name(contrast)
