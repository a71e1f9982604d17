"""The shipped models keep their scores, as the independent scorers beside the real data measure them."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mrsynth

pytestmark = pytest.mark.realdata


def score(real_data, scorer, *files):
    script = real_data.parent / "tools" / scorer
    if not script.is_file():
        pytest.skip(f"there is no scorer at {script}")
    return json.loads(subprocess.check_output([sys.executable, script, *files]))


@pytest.mark.parametrize(
    ("sources", "target", "floor"),
    [(["t1ce", "flair"], "t2", 19.5), (["t2", "flair"], "t1ce", 19.4), (["t2", "t1ce"], "flair", 20.3)],
)
def test_contrast(real_data, tmp_path, sources, target, floor):
    test = real_data / "brats18/test"
    mrsynth.synthesize_contrast(test, target, sources=sources, out=tmp_path)
    made = sorted(tmp_path.glob("*/*.nii.gz"))
    assert len(made) == 6
    pairs = [path for output in made for path in (test / output.relative_to(tmp_path), output)]
    assert score(real_data, "score_contrast.py", *pairs)["brain_psnr"] >= floor


def test_phase(real_data, tmp_path):
    rows = []
    for magnitude in sorted(real_data.glob("abdomen_phase/test/*/*part-mag*")):
        samples = [image.get_filename() for image in mrsynth.sample_phase(magnitude, 4, seed=0, out=tmp_path)]
        measured = magnitude.with_name(magnitude.name.replace("part-mag", "part-phase"))
        rows.append(score(real_data, "score_phase.py", magnitude, measured, *samples))
    assert len(rows) == 8
    mean = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    assert mean["gradient_w1"] <= 0.16
    assert mean["anatomy"] >= 0.55
    assert mean["diversity"] >= 1.0
    assert mean["residues"] <= 2
