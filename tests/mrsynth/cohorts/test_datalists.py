import json

import pytest
from helpers import QUICK

import mrsynth
from mrsynth import MrsynthError
from mrsynth.cohorts.subjects import find_subjects, in_split

TABLE = "subject,T1w,t2f,age,split\nanna,a/1.nii,a/2.nii,54,train\nben,b/1.nii,n/a,61,validation\n"
EXPECTED = {"anna": ("train", {"t1": "a/1.nii", "flair": "a/2.nii"}), "ben": ("val", {"t1": "b/1.nii"})}


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    subjects = find_subjects(folder / name)
    return {str(s.name): (s.split, {k: str(v.relative_to(folder)) for k, v in s.scans.items()}) for s in subjects}


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";"),
        TABLE.replace("T1w,t2f", "t1_path,FLAIR file"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        "Our cohort\n\n" + TABLE.replace("\nben", "\n,,,,\nben") + "\n",
        TABLE.replace("/1", "\\1"),
        TABLE.replace("split", "set"),
        "subject,modality,path,split\nanna,T1w,a/1.nii,train\nben,T1w,b/1.nii,val\nanna,T2 FLAIR,a/2.nii,train\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, "list.CSV", text) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            {
                "training": [{"id": "anna", "t1": "a/1.nii", "flair": "a/2.nii"}],
                "validation": [{"id": "ben", "t1": "b/1.nii"}],
            },
            EXPECTED,
        ),
        (
            {"training": [{"label": "x_seg.nii", "image": ["x_t1.nii", "x_t2.nii"]}], "test": ["y/FLAIR.nii"]},
            {"x": ("train", {"t1": "x_t1.nii", "t2": "x_t2.nii"}), "y": ("test", {"flair": "y/FLAIR.nii"})},
        ),
        ([{"image": "x_t1.nii", "label": "x_ct.nii"}], {"x": ("train", {"t1": "x_t1.nii", "ct": "x_ct.nii"})}),
        (
            {"modality": {"0": "FLAIR", "1": "t1gd"}, "training": [{"image": "./B_1.nii.gz", "label": "l/B_1.nii.gz"}]},
            {"B_1": ("train", {"flair": "B_1.nii.gz/0", "t1ce": "B_1.nii.gz/1"})},
        ),
    ],
)
def test_monais_datalists(tmp_path, content, expected):
    assert read(tmp_path, "list.json", json.dumps(content)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TABLE.encode("utf-16"), "not UTF-8"),
        ("a.csv", TABLE.replace("validation", "fold 2"), "the split of ben is 'fold 2'"),
        ("a.csv", TABLE.replace("a/1", "a,1"), "line 2 has more cells"),
        ("a.csv", TABLE.replace("t2f", "t1n"), "two columns are named t1"),
        ("a.csv", "subject,modality,path\na,t1,\n", "each row needs a subject, a contrast and a path"),
        ("a.csv", TABLE.replace("validation", ""), "the split of ben is blank"),
        ("a.csv", "", "No subjects"),
        ("a.json", "{", "not a usable datalist"),
        ("a.json", "3", "No subjects"),
    ],
)
def test_a_doubtful_list_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(MrsynthError, match=message):
        read(tmp_path, name, content)


def test_visits_of_one_person_never_lie_on_both_sides(tmp_path):
    (tmp_path / "a.csv").write_text("id,t1\n" + "".join(f"p{n // 2},{n}.nii\n" for n in range(40)))
    assert len({(s.person, s.split) for s in find_subjects(tmp_path / "a.csv")}) == 20
    (tmp_path / "a.csv").write_text("id,t1,split\na,1.nii,train\na,2.nii,val\nb,1.nii,val\nc,3.nii,val\n")
    assert [str(s.name) for s in in_split(find_subjects(tmp_path / "a.csv"), "val")] == ["c"]


def test_names_stay_text_and_inside_the_output_folder(oblique, tmp_path):
    (tmp_path / "$a.csv").write_text(f"id,t1\n../../out,{oblique['t1']}\n$1/0,{oblique['t1']}\n@x#%y,{oblique['t1']}\n")
    mrsynth.synthesize_contrast(tmp_path / "$a.csv", "t2", out=tmp_path / "@made")
    assert {path.parent.name for path in tmp_path.glob("@made/*/*.nii.gz")} == {"_._.._out", "$1_0", "@x#%y"}


def test_a_datalist_trains_what_its_folder_does(kind, data, runs, tmp_path):
    names = {
        "contrast": {n: f"_{n}" for n in ("flair", "t1", "t1ce", "t2")},
        "phase": {"magnitude": "mag", "phase": "-phase"},
    }
    entries = [
        {"id": folder.name, "split": folder.parent.name}
        | {key: str(min(folder.glob(f"*{word}[._]*gz"))) for key, word in names[kind].items()}
        for folder in sorted(data[kind].glob("*/*"))
    ]
    (tmp_path / "list.json").write_text(json.dumps(entries))
    run = mrsynth.train(kind, tmp_path / "list.json", tmp_path / "run", **QUICK[kind])
    assert (run / "models/model.pt").read_bytes() == (runs[kind] / "models/model.pt").read_bytes()


def test_an_unknown_word_among_the_splits_is_refused_under_any_heading(tmp_path):
    with pytest.raises(MrsynthError, match="the split of c is 'holdout'"):
        read(tmp_path, "list.csv", "subject,t1,set\na,a.nii,train\nb,b.nii,test\nc,c.nii,holdout\n")
