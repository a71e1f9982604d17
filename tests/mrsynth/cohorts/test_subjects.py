from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrsynth import MrsynthError
from mrsynth.cohorts.splits import Subject, assign_splits, held_out
from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.io.names import OTHER_NAMES, contrast_in, contrast_name, split_name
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
        (["sub-1/anat/sub-1_T1w.nii", "sub-1/func/sub-1_task-rest_bold.nii"], {"sub-1": {"t1"}}),
        (["IXI002-Guys-T2.mha", "IXI002-Guys-PD.nrrd", "IXI002-Guys-DTI-00.nii"], {"IXI002-Guys": {"t2", "pd"}}),
        (["sub-1/sub-1_ce-none_T1w.nii", "sub-1/sub-1_ce-gad_T1w.nii"], {"sub-1": {"t1", "t1ce"}}),
        (["a/T1_POST.NII", "a/CT.nii", "a/._CT.nii", "b/t2-flair.nii"], {"a": {"t1ce", "ct"}, "b": {"flair"}}),
        (["a/study1_T1W.nii", "b/study1_T1W.nii"], {"a/study1": {"t1"}, "b/study1": {"t1"}}),
        (["T1/anna.nii", "T2/anna.nii", "T1/ben.nii", "T2/ben.nii"], {"anna": {"t1", "t2"}, "ben": {"t1", "t2"}}),
        (["a/post_T1.nii", "a/pre_T1.nii", "a/T2.nii"], {"a": {"t1ce", "t1", "t2"}}),
        (["a/CE_T1.nii", "a/T1W_SE.nii", "b/cT1.nii", "b/T1_FLAIR.nii"], {"a": {"t1ce", "t1"}, "b": {"t1ce", "t1"}}),
        (["a/AX T1.nii", "a/AX T2 FLAIR.nii", "a/Sag T1 +C.nii"], {"a": {"t1", "flair", "t1ce"}}),
        (["G04_t1_brain.nii", "G04_t2_brain.nii", "G05_t2_brain.nii"], {"G04": {"t1", "t2"}, "G05": {"t2"}}),
        (["T1_001.nii", "T2_001.nii", "T1_002.nii"], {"001": {"t1", "t2"}, "002": {"t1"}}),
        (["T1_anna.nii", "T2_anna.nii", "T1_ben.nii"], {"anna": {"t1", "t2"}, "ben": {"t1"}}),
        (["a/t1_mprage_sag_p2_3.nii", "a/t2_tse_5.nii", "a/t2_tirm_dark-fluid_6.nii"], {"a": {"t1", "t2", "flair"}}),
        (
            ["a_pre_t1.nii", "a_pre_t2.nii", "a_post_t1.nii", "a_post_t2.nii"],
            {"a_pre": {"t1", "t2"}, "a_post": {"t1", "t2"}},
        ),
        (["PD_017_t1.nii", "PD_017_dwi.nii", "PD_018_dwi.nii"], {"PD_017": {"t1", "dwi"}, "PD_018": {"dwi"}}),
        (
            ["a/Ax T2 PROPELLER.nii", "a/T1 w contrast.nii", "a/T1 wo contrast.nii", "a/localizer_1.nii"],
            {"a": {"t2", "t1ce", "t1"}},
        ),
        (["a/Ax T2 FLAIR.nii", "a/Ax T2 repeat.nii", "a/T1_001_brain.nii"], {"a": {"flair", "t2", "t1"}}),
        (["MRA_study_t1.nii", "MRA_study_swi.nii", "MRA_study_ute.nii"], {"MRA_study": {"t1", "swi", "ute"}}),
        (["a/t1.hdr", "a/t1.img", "a/raw.hdr", "a/mr.nii", "a/mask.nii"], {"a": {"t1", "mr"}}),
        (
            [f"sub-1/anat/sub-1_{rest}.nii" for rest in ("part-imag_T2w", "defacemask", "ce-gad_angio", "T1w")]
            + ["sourcedata/sub-1/sub-1_T1w.nii", "sub-1/fmap/sub-1_phasediff.nii"],
            {"sub-1": {"t1", "mra"}},
        ),
    ],
)
def test_layouts_are_read_as_subjects_with_contrasts(tmp_path, files, expected):
    assert {str(subject.name): set(subject.scans) for subject in find_subjects(folder_of(tmp_path, files))} == expected


def test_a_subject_whose_name_sounds_like_a_localizer_is_kept(tmp_path):
    files = ["survey7_t1.nii", "survey7_t2.nii", "Scout/Scout_t1.nii", "a/t1.nii", "a/scout_t2.nii"]
    found = {str(subject.name): set(subject.scans) for subject in find_subjects(folder_of(tmp_path, files))}
    assert found == {"survey7": {"t1", "t2"}, "Scout": {"t1"}, "a": {"t1"}}


@pytest.mark.parametrize(
    ("name", "contrast"), [("T1 Dotarem", "t1ce"), ("T1_Gadovist", "t1ce"), ("AX T1 -C", "t1"), ("T2_star", "t2star")]
)
def test_further_words_may_change_the_contrast(tmp_path, name, contrast):
    (subject,) = find_subjects(folder_of(tmp_path, [f"a/{name}.nii", "a/FLAIR.nii"]))
    assert set(subject.scans) == {contrast, "flair"}


def test_short_subject_names_are_not_taken_for_scanner_settings(tmp_path):
    files = ["p1_t1.nii", "p2_t1.nii", "p3_t2.nii", "a/t1_mprage_sag_p2_iso.nii", "a/t2_tse_tra_p3.nii"]
    found = {str(subject.name): set(subject.scans) for subject in find_subjects(folder_of(tmp_path, files))}
    assert found == {"p1": {"t1"}, "p2": {"t1"}, "p3": {"t2"}, "a": {"t1", "t2"}}


def test_two_files_for_one_contrast_are_refused(tmp_path):
    (subject,) = find_subjects(folder_of(tmp_path, ["a/t1c.nii", "a/T1POST.nii", "a/t2.nii"]))
    assert subject.pick(["t2"]) == {"t2": tmp_path / "a/t2.nii"}
    with pytest.raises(MrsynthError, match=r"T1POST\.nii and .*t1c\.nii could each be the t1ce"):
        subject.pick(["t1ce"])


def test_labels_belong_to_their_subject(tmp_path):
    (subject,) = find_subjects(folder_of(tmp_path, ["a/a_t1.nii", "a/a_seg.nii", "a/a_brain_mask.nii", "b/b_seg.nii"]))
    assert {kind: path.name for kind, path in subject.labels.items()} == {
        "lesion": "a_seg.nii",
        "brain": "a_brain_mask.nii",
    }


def test_labels_of_another_name_belong_to_a_folders_own_subject_alone(tmp_path):
    files = ["p7/T1.nii", "p7/patient07_seg.nii", "flat/a_t1.nii", "flat/b_seg.nii"]
    assert {str(s.name): len(s.labels) for s in find_subjects(folder_of(tmp_path, files))} == {"p7": 1, "flat/a": 0}


def test_a_person_in_two_split_folders_is_kept_on_one_side(tmp_path, caplog):
    files = ["train/BraTS-GLI-00002-000-t1n.nii", "val/BraTS-GLI-00002-001-t1n.nii", "val/BraTS-GLI-00003-000-t1n.nii"]
    assert [subject.name.name for subject in in_split(find_subjects(folder_of(tmp_path, files)), "val")] == [
        "BraTS-GLI-00003-000"
    ]
    assert "00002-001 in val is the same person" in caplog.text


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("AX T1 SE +C", {"t1ce"}),
        ("t1_mprage_sag_p2", {"t1"}),
        ("Sag T1 FLAIR", {"t1"}),
        ("Ax T2 FLAIR", {"flair"}),
        ("t2_tirm_tra_dark-fluid", {"flair"}),
        ("pd+t2_tse_tra", {"pd", "t2"}),
        ("T1 w/o gad", {"t1"}),
        ("Ax T2* GRE", set()),
        *((text, {"t1"}) for text in ("AX T1 PRE GAD", "AX T1 C-", "T1 ohne KM", "T1 post-op")),
        *((text, set()) for text in ("t2_swi3d_tra", "T2W_FFE", "t2_haste_localizer", "T1 map", "AX T1 POST SUB")),
        ("t2_spc_da-fl_sag", {"flair"}),
        ("localizer", set()),
    ],
)
def test_a_scanners_description_names_its_contrast(description, expected):
    assert contrast_in(description) == expected


@given(
    st.sampled_from([(usual, name) for usual, others in OTHER_NAMES.items() for name in (usual, *others)]), st.data()
)
def test_every_spelling_of_a_contrast_is_read_in_any_case_after_any_subject(spelling, data):
    usual, name = spelling
    subject, separator = (
        data.draw(st.from_regex(r"[A-Zé][0-9]{2,4}", fullmatch=True)),
        data.draw(st.sampled_from("_-. ")),
    )
    spelt = "".join(data.draw(st.sampled_from([letter.lower(), letter.upper()])) for letter in name)
    assert split_name(subject + separator + spelt) == (subject, usual)


@pytest.mark.parametrize(
    "pair",
    [
        ("s_part-mag_GRE", "s_part-phase_GRE"),
        ("s_mag", "s_phase"),
        ("s_e2", "s_e2_ph"),
        ("Magnitude", "Phase"),
        ("gre_2_e2", "gre_3_e2_ph"),
    ],
)
def test_phase_finds_its_magnitude(tmp_path, pair):
    (found,) = find_pairs(folder_of(tmp_path, [f"{name}.nii" for name in pair]))
    assert (found.scans["magnitude"].stem, found.scans["phase"].stem) == pair


def test_phase_without_its_magnitude_is_refused(tmp_path):
    (pair,) = find_pairs(folder_of(tmp_path, ["s_phase.nii"]))
    with pytest.raises(MrsynthError, match=r"s_phase\.nii has no magnitude"):
        pair.sources()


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


def test_a_sidecar_tells_of_contrast_agent(tmp_path):
    folder_of(tmp_path, ["a/t1_se_4.nii", "a/t1_se_9.nii"])
    (tmp_path / "a/t1_se_9.json").write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    (subject,) = find_subjects(tmp_path)
    assert {name: path.stem for name, path in subject.scans.items()} == {"t1": "t1_se_4", "t1ce": "t1_se_9"}


def test_nnunets_layout_is_read_by_its_channel_names(tmp_path):
    folder_of(tmp_path, ["imagesTr/case_001_0000.nii.gz", "imagesTr/case_001_0001.nii.gz", "labelsTr/case_001.nii.gz"])
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "FLAIR", "1": "T1w"}}')
    (subject,) = find_subjects(tmp_path)
    assert (str(subject.name), subject.scans["t1"].name, list(subject.labels)) == (
        "case_001",
        "case_001_0001.nii.gz",
        ["lesion"],
    )


def test_a_drawn_test_split_counts_only_for_a_model_that_trained_on_the_data():
    subjects = assign_splits([Subject(Path(f"p{number}")) for number in range(10)])
    assert [len(held_out(subjects, None, lambda _, seen=seen: seen)[1]) for seen in (False, True)] == [10, 1]
